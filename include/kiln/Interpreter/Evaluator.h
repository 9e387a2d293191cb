//===- Evaluator.h - Interpreting with other arithmetic -------------------===//

#ifndef KILN_INTERPRETER_EVALUATOR_H
#define KILN_INTERPRETER_EVALUATOR_H

#include "kiln/Interpreter/Interpreter.h"

namespace kiln {

/// Stands in for `evaluate`, with a result of the same type and shape.
using Evaluator =
    function_ref<Tensor(Operation *, ArrayRef<Tensor>, const SymbolValues &)>;

/// As the other `interpret`, but `evaluator` does each plain computation.
Expected<SmallVector<Tensor, 0>> interpret(mlir::func::FuncOp entry,
                                           ArrayRef<Tensor> inputs,
                                           VariableValues &variables,
                                           Evaluator evaluator);

} // namespace kiln

#endif // KILN_INTERPRETER_EVALUATOR_H
