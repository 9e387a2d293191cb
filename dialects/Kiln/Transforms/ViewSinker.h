//===- ViewSinker.h - Moving views down the graph -------------------------===//
//
// Whether sinking a view past one op pays depends on ops far away: a transpose
// with two users becomes two, and both may cancel later. So the sinker works on
// speculation. In one sweep it builds, beside each op that reads a view, the
// same value as a view of a new op. Ops that are linked by such values form a
// region. Each region is then switched to the new ops, or not, as a whole, by
// comparing the elements that pass through views before and after.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_VIEWSINKER_H
#define KILN_DIALECTS_KILN_TRANSFORMS_VIEWSINKER_H

#include "Kiln/IR/KilnOps.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

namespace kiln {

/// How far a sweep goes. A bolder one finds gains that the others cannot, but
/// makes larger regions, which are more likely to be refused.
enum class Reach : uint8_t {
  Anywhere,     ///< Past any op, giving its other operands the inverse view.
  FreeOperands, ///< Only where that costs nothing.
  Elementwise,  ///< And only past elementwise ops.
  SingleUse     ///< And only a view that no other op reads.
};

/// One sweep for one kind of view.
class ViewSinker {
public:
  ViewSinker(mlir::func::FuncOp function, Reach reach)
      : builder(function), reach(reach), function(function) {}
  virtual ~ViewSinker() = default;

  /// Returns whether the function changed.
  bool run();

protected:
  virtual bool isSinkable(Operation *op) const = 0;
  /// Whether a view does anything worth cancelling.
  virtual bool hasCost(Operation *view) const = 0;
  /// Whether the sources of two views of one shape are laid out alike.
  virtual bool areAlike(Operation *view, Operation *other) const = 0;
  /// Builds the inverse of `view` on `value`, and says if that will fold away.
  virtual Value invert(Operation *view, Value value) = 0;
  virtual bool isFreeToInvert(Operation *view, Value value) const = 0;

  /// Builds `op`'s result as a view of a new op, or gives null. `view` is equal
  /// to one of its operands.
  virtual Operation *sink(Operation *op, Operation *view) = 0;

  /// For `sink`: the view that is equal to `value`, or null.
  Operation *findView(Value value) const;
  /// For `sink`: `operand`, laid out as the source of `view` is.
  Value takeSource(Value operand, Operation *view);
  /// For `sink`: `op` again, on such operands and with a result of `shape`.
  Value cloneOnSources(Operation *op, Operation *view, ArrayRef<Dim> shape);
  /// For `sink`: counts a view of `value` that it needs besides its result.
  void chargeFor(Value value);

  OpBuilder builder;
  Reach reach;

private:
  /// A value of the function that a view can replace.
  struct Candidate {
    Operation *view = nullptr;
    /// The uses by ops outside the region, which need the view to exist.
    unsigned outsideUses = 0;
    /// The elements that went through a view here, and that would go through
    /// the inverse views of other operands.
    double oldCost = 0, operandCost = 0;
    /// Whether this is a view that keeps its users from fusing with its source.
    bool blocksFusion = false;
  };

  double getCost(Operation *view) const;
  bool takesShared() const;
  void visit(Operation *op);
  bool commit();

  mlir::func::FuncOp function;
  llvm::MapVector<Value, Candidate> candidates;
  /// Of positions in `candidates`.
  llvm::IntEqClasses regions;
  /// The values that will fold to constants, whose views cost nothing.
  llvm::DenseSet<Value> constants;
  /// What `takeSource` has done for the op in hand: how often it has taken each
  /// candidate, and what the other operands cost.
  llvm::SmallMapVector<Value, unsigned, 4> taken;
  double operandCost = 0;
};

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_VIEWSINKER_H
