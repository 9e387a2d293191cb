//===- Sweep.h - The backward sweep ---------------------------------------===//

#ifndef KILN_DIALECTS_KILN_AUTODIFF_SWEEP_H
#define KILN_DIALECTS_KILN_AUTODIFF_SWEEP_H

#include "Kiln/Autodiff/Term.h"

#include "llvm/ADT/DenseSet.h"

#include <map>

namespace kiln::autodiff {

/// Emits one vector-Jacobian product. It visits each op once, after all its
/// users, and has the op's rule pass the gradient of its results on.
class Sweep {
public:
  /// Ops go where `builder` points. A value from outside `scope` counts as
  /// independent of all others.
  Sweep(const OpBuilder &builder, mlir::Region &scope, ValueRange outputs,
        ValueRange inputs);

  /// The gradient by each input, or null where it is zero.
  FailureOr<SmallVector<Value>> run(ValueRange seeds);

  /// The ops, in order, that the gradient passes through. `run` may replace
  /// those that have regions.
  ArrayRef<Operation *> getActiveOps() const { return ops; }

  // What follows is for the rules.

  Emitter &getEmitter() { return emitter; }
  Term term(Value value) { return {emitter, value}; }
  /// `value` in f32 or f64, for a formula that should round only once.
  Term wide(Value value) { return widen(term(value)); }

  bool isActive(Value value) const { return active.contains(value); }

  /// Adds to the gradient of `value`, if that needs one, in its element type.
  void accumulate(Value value, Value gradient);

  /// The same for a gradient that is zero but for a constant range of `axis`.
  /// The parts of a split then join in one `concat`.
  void accumulatePart(Value value, int64_t axis, int64_t start, Value part);

private:
  struct Gradient {
    Value total;
    /// What is not yet in `total`: disjoint ranges of `axis`, by their starts.
    std::map<int64_t, Value> parts;
    int64_t axis = 0;
  };

  Value getGradient(Value value);
  LogicalResult applyRule(Operation *op);

  Emitter emitter;
  SmallVector<Value> outputs, inputs;
  llvm::DenseSet<Value> active;
  SmallVector<Operation *> ops;
  DenseMap<Value, Gradient> gradients;
};

/// Hides `value` from rewrites behind an `opaque` that is equal to no other.
Value pin(OpBuilder &builder, Value value);
bool isPin(Operation *op);

/// `gradient`, or if that is null, zeros of the type of `like`.
Value orZeros(Emitter &emitter, Value gradient, Value like);

/// Erases the ops from `begin` to `end` whose results nothing needs.
void eraseUnusedOps(mlir::Block::iterator begin, mlir::Block::iterator end);

} // namespace kiln::autodiff

#endif // KILN_DIALECTS_KILN_AUTODIFF_SWEEP_H
