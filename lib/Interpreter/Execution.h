//===- Execution.h - The state of one call --------------------------------===//

#ifndef KILN_LIB_INTERPRETER_EXECUTION_H
#define KILN_LIB_INTERPRETER_EXECUTION_H

#include "Evaluation.h"
#include "kiln/Interpreter/Evaluator.h"

#include <unordered_map>

namespace kiln::interpreter {

using Tensors = SmallVector<Tensor, 0>;

/// An error that names the model's node behind `op`.
Error makeNodeError(Operation *op, const Twine &message);
Error makeSizeError(Operation *op);

Error runCheck(CheckOp op, ArrayRef<Tensor> operands);

/// Calls the C function of a `kiln.extern`.
Expected<Tensors> runExtern(Operation *op, ArrayRef<Tensor> operands,
                            const SymbolValues &symbols);

/// `evaluate`, for an op that may not be fit for it.
Expected<Tensor> runComputation(Operation *op, ArrayRef<Tensor> operands,
                                const SymbolValues &symbols,
                                Evaluator evaluator = evaluate);

/// Cuts `stack` into pieces the size of `row`, and overwrites one.
inline void setRow(Tensor &stack, int64_t index, const Tensor &row) {
  llvm::copy(row.getBytes(), stack.getMutableBytes().begin() +
                                 index * std::ssize(row.getBytes()));
}

class Execution {
public:
  /// Is asked before each op, terminators too, and may end the call.
  using Meter = function_ref<Error(Operation *, const SymbolValues &)>;

  Execution(SymbolValues symbols, VariableValues variables,
            Evaluator evaluator = evaluate, Meter meter = {})
      : symbols(std::move(symbols)), variables(std::move(variables)),
        evaluator(evaluator), meter(meter) {}

  /// Gives the operands of the block's terminator.
  Expected<Tensors> run(mlir::Block &block, ArrayRef<Tensor> arguments);

  VariableValues takeVariables() { return std::move(variables); }

private:
  /// What to do after an op, or at the start of a block.
  struct Duties {
    /// The `require`s whose last size has just become known.
    SmallVector<RequireOp, 0> requirements;
    /// The values that nothing later reads.
    SmallVector<Value, 2> dying;
  };
  /// The duties of one block, with those of its start under null.
  using Plan = DenseMap<Operation *, Duties>;

  static Plan makePlan(mlir::Block &block);
  Error perform(const Plan &plan, Operation *after);
  Expected<Tensors> getOperands(Operation *op);
  void define(Operation *op, ValueRange targets, ArrayRef<Tensor> tensors);

  Expected<Tensors> runOp(Operation *op, Tensors operands);
  Expected<Tensors> runWhile(WhileOp op, Tensors state);
  Expected<Tensors> runScan(ScanOp op, ArrayRef<Tensor> operands);

  /// Names are unique in a function, so one map serves all scopes.
  SymbolValues symbols;
  VariableValues variables;
  Evaluator evaluator;
  Meter meter;
  DenseMap<Value, Tensor> values;
  std::unordered_map<mlir::Block *, Plan> plans;
};

} // namespace kiln::interpreter

#endif // KILN_LIB_INTERPRETER_EXECUTION_H
