//===- Search.h - Finding things in a graph -------------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_SEARCH_H
#define KILN_DIALECTS_KILN_IR_SEARCH_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// The tensor that `value` is a view of, or else `value`.
inline Value skipViews(Value value) {
  while (isView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether `root`, or an op at any depth in it, `matches`.
inline bool containsOp(Operation *root,
                       function_ref<bool(Operation *)> matches) {
  auto visit = [&](Operation *op) {
    return matches(op) ? mlir::WalkResult::interrupt()
                       : mlir::WalkResult::advance();
  };
  return root->walk(visit).wasInterrupted();
}

/// Whether `entry` reads the variable `name` outside its branches and loops.
inline bool readsVariable(mlir::func::FuncOp entry, StringRef name) {
  return llvm::any_of(entry.getOps<ReadOp>(),
                      [&](ReadOp op) { return op.getVariable() == name; });
}

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_SEARCH_H
