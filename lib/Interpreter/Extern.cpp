//===- Extern.cpp - Calls of the user's C functions -----------------------===//

#include "Kiln/IR/Extern.h"

#include "Execution.h"
#include "kiln/Support/Text.h"
#include "kiln/custom.h"

#include <array>

using namespace kiln;
using namespace kiln::interpreter;

static SmallVector<kiln_custom_tensor> describe(ArrayRef<Tensor> tensors) {
  SmallVector<kiln_custom_tensor> described;
  for (const Tensor &tensor : tensors)
    described.push_back({const_cast<char *>(tensor.getBytes().data()),
                         static_cast<int64_t>(tensor.getDType()),
                         tensor.getRank(), tensor.getShape().data(),
                         tensor.getNumElements()});
  return described;
}

Expected<Tensors> interpreter::runExtern(Operation *op,
                                         ArrayRef<Tensor> operands,
                                         const SymbolValues &symbols) {
  StringRef symbol = cast<ExternOp>(op).getSymbol();
  auto function = reinterpret_cast<kiln_custom_function>(
      getExternAddresses(op->getContext()).lookup(symbol));
  if (!function)
    return makeNodeError(op, "the C function " + quote(symbol) +
                                 " cannot be called while compiling");
  Tensors results;
  for (Value result : op->getResults()) {
    Sizes shape = evaluateDims(getShape(result), symbols);
    if (!getCheckedByteSize(getDType(result), shape))
      return makeSizeError(op);
    results.emplace_back(getDType(result), shape);
  }

  SmallVector<kiln_custom_tensor> inputs = describe(operands),
                                  outputs = describe(results);
  std::string node = getNodeName(op->getLoc()).str();
  std::array<char, kExternMessageBytes> message = {};
  kiln_custom_call call = {
      inputs.data(), std::ssize(inputs), outputs.data(), std::ssize(outputs),
      node.c_str(),  message.data(),     message.size()};
  int status = function(&call);
  if (status == 0)
    return results;
  message.back() = '\0';
  return makeNodeError(op, describeFailure(symbol, Twine(status)) +
                               (message[0] ? ": " : "") + message.data());
}
