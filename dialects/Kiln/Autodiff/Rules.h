//===- Rules.h - The derivative of each op --------------------------------===//

#ifndef KILN_DIALECTS_KILN_AUTODIFF_RULES_H
#define KILN_DIALECTS_KILN_AUTODIFF_RULES_H

#include "Kiln/Autodiff/Sweep.h"

#include "llvm/ADT/DenseSet.h"

#include <functional>

namespace kiln::autodiff {

/// Says of every op of the dialect either how a gradient passes through it, or
/// that its derivative is zero, or that it has none.
class Rules {
public:
  /// Accumulates the gradients of an op's operands, given those of its results.
  /// Some of `seeds` may be null, for zero.
  using Rule =
      std::function<LogicalResult(Operation *, ArrayRef<Value> seeds, Sweep &)>;

  /// Adds the rule `vjp(op, dy, sweep)` for an op with one result.
  template <typename Op, typename Function>
  void add(Function vjp) {
    rules[mlir::TypeID::get<Op>()] = [vjp](Operation *op, ArrayRef<Value> seeds,
                                           Sweep &sweep) {
      vjp(cast<Op>(op), sweep.term(seeds.front()), sweep);
      return success();
    };
  }

  /// Adds a rule that takes all the seeds, and may fail.
  template <typename Op>
  void addGeneral(LogicalResult (*vjp)(Op, ArrayRef<Value>, Sweep &)) {
    rules[mlir::TypeID::get<Op>()] = [vjp](Operation *op, ArrayRef<Value> seeds,
                                           Sweep &sweep) {
      return vjp(cast<Op>(op), seeds, sweep);
    };
  }

  template <typename... Ops>
  void addZeroDerivative() {
    (constant.insert(mlir::TypeID::get<Ops>()), ...);
  }

  template <typename... Ops>
  void addNoDerivative() {
    (refused.insert(mlir::TypeID::get<Ops>()), ...);
  }

  const Rule *find(mlir::OperationName name) const;
  bool hasZeroDerivative(mlir::OperationName name) const;
  /// Whether `name` has been added in one of the three ways.
  bool covers(mlir::OperationName name) const;

private:
  DenseMap<mlir::TypeID, Rule> rules;
  llvm::DenseSet<mlir::TypeID> constant, refused;
};

const Rules &getRules();

void addElementwiseRules(Rules &rules);
void addDataRules(Rules &rules);
void addReductionRules(Rules &rules);
void addWindowRules(Rules &rules);
void addCompositeRules(Rules &rules);
void addControlFlowRules(Rules &rules);

/// For each element, the product of the others that differ only along `axes`.
Term multiplyOthers(Term x, ArrayRef<int64_t> axes);

} // namespace kiln::autodiff

#endif // KILN_DIALECTS_KILN_AUTODIFF_RULES_H
