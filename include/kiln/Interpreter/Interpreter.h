//===- Interpreter.h - What each op means ---------------------------------===//
//
// The reference semantics of the kiln dialect, in plain loops that share no
// code with the generators. This is the constant folder, `--interpret`, and the
// oracle for differential tests.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_INTERPRETER_INTERPRETER_H
#define KILN_INTERPRETER_INTERPRETER_H

#include "Kiln/IR/KilnOps.h"
#include "kiln/Weights/Tensor.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace kiln {

/// The value of each open dimension.
using SymbolValues = llvm::StringMap<int64_t>;

/// The value of each variable, by name.
using VariableValues = llvm::StringMap<Tensor>;

/// Whether `op` is plain arithmetic or data movement: its one result follows
/// from its operands, and may stand in for it. Control flow, variables and the
/// ops that guide differentiation are not.
bool isPlainComputation(Operation *op);

/// Computes the result of a plain computation or a fusion. `symbols` has all
/// those that the op's types and attributes use.
Tensor evaluate(Operation *op, ArrayRef<Tensor> operands,
                const SymbolValues &symbols);

/// The error that `op` fails a call with, if it does.
Error runRequire(RequireOp op, const SymbolValues &symbols);

/// Runs an entry, taking its open dimensions from the shapes of `inputs`. An
/// error is a failed check, or an input that does not fit the signature.
/// `variables` change only if the call succeeds.
Expected<SmallVector<Tensor, 0>> interpret(mlir::func::FuncOp entry,
                                           ArrayRef<Tensor> inputs,
                                           VariableValues &variables);

/// The same, as the first call on a new instance.
Expected<SmallVector<Tensor, 0>> interpret(mlir::func::FuncOp entry,
                                           ArrayRef<Tensor> inputs);

/// What the variables of `module` start as. One whose weight is not in the
/// store is left out, and reading it is an error.
VariableValues getInitialValues(mlir::ModuleOp module);

} // namespace kiln

#endif // KILN_INTERPRETER_INTERPRETER_H
