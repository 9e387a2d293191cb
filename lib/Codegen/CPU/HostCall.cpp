//===- HostCall.cpp - Calls of the user's C functions ---------------------===//

#include "HostEmitter.h"

#include "Kiln/IR/Extern.h"
#include "Sched/IR/Call.h"
#include "kiln/abi.h"
#include "kiln/custom.h"

#include <cstddef>

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;

namespace kiln::codegen::cpu {

static SmallVector<TensorType> getTensorTypes(sched::CallOp op) {
  SmallVector<TensorType> types;
  for (ArrayRef<Type> part :
       {op.getSignature().getInputs(), op.getSignature().getResults()})
    for (Type type : part)
      types.push_back(cast<TensorType>(type));
  return types;
}

static std::string getErrorPrefix(sched::CallOp op) {
  return describeFailure(op.getSymbol(), "{0}") + ": ";
}

namespace {
/// Where the parts of a call lie in its stack space, in bytes. The record comes
/// first, and the message directly follows the text that the error begins with.
struct CallLayout {
  explicit CallLayout(sched::CallOp op)
      : shapes(tensors +
               int64_t(op.getNumOperands() * sizeof(kiln_custom_tensor))),
        prefix(shapes) {
    for (TensorType type : getTensorTypes(op))
      prefix += type.getRank() * int64_t(sizeof(int64_t));
    message = prefix + std::ssize(getErrorPrefix(op));
    end = message + kExternMessageBytes;
  }

  int64_t tensors = sizeof(kiln_custom_call);
  int64_t shapes, prefix, message = 0, end = 0;
};
} // namespace

void HostEmitter::emitCall(sched::CallOp op, ValueRange pointers) {
  if (shared.callBytes == 0)
    source.walk([&](sched::CallOp other) {
      shared.callBytes = std::max(shared.callBytes, CallLayout(other).end);
    });
  if (!callSpace)
    callSpace = allocateFields(llvm::divideCeilSigned(shared.callBytes, 8));
  auto at = [&](int64_t offset) {
    return advance(callSpace, getI8Type(), offset);
  };
  auto getText = [&](StringRef text) -> Value {
    return LLVM::AddressOfOp::create(*this, module.getString(text));
  };
  auto getByte = [&](char c) { return getConstant(getI8IntegerAttr(c)); };
  auto fill = [&](int64_t offset, ValueRange fields) {
    for (auto [index, field] : llvm::enumerate(fields))
      storeField(field, at(offset), int64_t(index));
    return offset + std::ssize(fields) * 8;
  };

  // The lists below are the fields of the two records, in order.
  static_assert(sizeof(kiln_custom_tensor) == 5 * sizeof(int64_t) &&
                sizeof(kiln_custom_call) == 7 * sizeof(int64_t));
  CallLayout layout(op);
  int64_t nextTensor = layout.tensors, nextShape = layout.shapes;
  for (auto [type, pointer] : llvm::zip_equal(getTensorTypes(op), pointers)) {
    nextTensor = fill(nextTensor, {pointer, getValue(int64_t(type.getDType())),
                                   getValue(type.getRank()), at(nextShape),
                                   getValue(evaluate(type.getNumElements()))});
    for (Dim size : type.getShape())
      nextShape = fill(nextShape, getValue(evaluate(size)));
  }
  int64_t inputCount = std::ssize(op.getInputs());
  Value node = getText(getNodeName(op.getLoc())), message = at(layout.message);
  fill(0,
       {at(layout.tensors), getValue(inputCount),
        at(layout.tensors + inputCount * int64_t(sizeof(kiln_custom_tensor))),
        getValue(std::ssize(op.getOutputs())), node, message,
        getValue(kExternMessageBytes)});
  store(getByte(0), message);

  LLVM::LLVMFuncOp function = module.getLibraryFunction(
      (kExternPrefix + op.getSymbol()).str(), getI32Type(), getPointerType());
  Value status = LLVM::CallOp::create(*this, function, callSpace).getResult();
  auto isZero = [&](Value value) -> Value {
    return arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, value,
                                 getConstant(getZeroAttr(value.getType())));
  };
  returnUnless(isZero(status), [&] {
    LLVM::MemcpyOp::create(*this, at(layout.prefix),
                           getText(getErrorPrefix(op)),
                           getValue(layout.message - layout.prefix),
                           /*isVolatile=*/false);
    // Without a message, the text ends before its colon.
    store(arith::SelectOp::create(*this, isZero(load(getI8Type(), message)),
                                  getByte(0), getByte(':')),
          at(layout.message - 2));
    store(getByte(0), at(layout.end - 1));
    fill(0, resize(status, getI64Type()));
    return callService(
        offsetof(kiln_abi_services, fail), getI32Type(),
        {getArgument(0), node, at(layout.prefix), callSpace, getValue(1)});
  });
}

} // namespace kiln::codegen::cpu
