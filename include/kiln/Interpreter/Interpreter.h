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

#include "llvm/ADT/StringMap.h"

namespace kiln {

/// The value of each open dimension.
using SymbolValues = llvm::StringMap<int64_t>;

/// Computes the result of an op that has one and cannot fail. `symbols` has all
/// those that the op's types and attributes use.
Tensor evaluate(Operation *op, ArrayRef<Tensor> operands,
                const SymbolValues &symbols);

/// The error that `op` fails a call with, if it does.
Error runRequire(RequireOp op, const SymbolValues &symbols);

/// Runs an entry, taking its open dimensions from the shapes of `inputs`. An
/// error is a failed check, or an input that does not fit the signature.
Expected<SmallVector<Tensor, 0>> interpret(mlir::func::FuncOp entry,
                                           ArrayRef<Tensor> inputs);

} // namespace kiln

#endif // KILN_INTERPRETER_INTERPRETER_H
