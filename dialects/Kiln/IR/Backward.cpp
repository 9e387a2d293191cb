//===- Backward.cpp - Tells a node's gradient from the node ---------------===//

#include "Kiln/IR/Backward.h"

using namespace kiln;

static constexpr llvm::StringLiteral kMark = "backward";

Location kiln::markBackward(Location forward) {
  if (isBackward(forward))
    return forward;
  MLIRContext *context = forward.getContext();
  return mlir::FusedLoc::get(context, forward,
                             mlir::StringAttr::get(context, kMark));
}

bool kiln::isBackward(Location location) {
  auto findMark = [](Location part) {
    auto marked = dyn_cast<mlir::FusedLocWith<mlir::StringAttr>>(part);
    return marked && marked.getMetadata() == kMark
               ? mlir::WalkResult::interrupt()
               : mlir::WalkResult::advance();
  };
  return location->walk(findMark).wasInterrupted();
}

std::string kiln::getScopedNodeName(Location location) {
  StringRef name = getNodeName(location);
  return !name.empty() && isBackward(location) ? (kGradientScope + name).str()
                                               : name.str();
}
