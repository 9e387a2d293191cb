//===- Extern.cpp - Calls of the user's C functions -----------------------===//

#include "Kiln/IR/Extern.h"

#include "Kiln/IR/Attachment.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;

#define GET_OP_CLASSES
#include "Kiln/IR/ExternOps.cpp.inc"

bool kiln::isCIdentifier(StringRef name) {
  return !name.empty() && !llvm::isDigit(name.front()) &&
         llvm::all_of(name,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

std::string kiln::describeFailure(StringRef symbol, const Twine &status) {
  return ("the C function " + quote(symbol) + " failed with status " + status)
      .str();
}

llvm::StringMap<void *> &kiln::getExternAddresses(MLIRContext *context) {
  return Attachment<llvm::StringMap<void *>>::get(context);
}

void ExternOp::getEffects(
    SmallVectorImpl<mlir::MemoryEffects::EffectInstance> &effects) {
  if (getResults().empty())
    effects.emplace_back(mlir::MemoryEffects::Write::get());
}

LogicalResult ExternOp::verify() {
  if (!isCIdentifier(getSymbol()))
    return emitOpError("calls ")
           << quote(getSymbol()) << ", which is no C identifier";
  return success();
}
