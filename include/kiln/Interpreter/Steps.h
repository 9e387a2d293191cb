//===- Steps.h - The work of interpreting ---------------------------------===//

#ifndef KILN_INTERPRETER_STEPS_H
#define KILN_INTERPRETER_STEPS_H

#include "kiln/Interpreter/Interpreter.h"

namespace kiln {

/// About how many steps the interpreter takes for `op`, without its regions.
double countSteps(Operation *op, const SymbolValues &symbols);

/// Runs an entry that has no inputs, as `interpret` does. It asks `permit`
/// before each op, with that op's steps, and ends with any error that it gets.
Error interpretMetered(mlir::func::FuncOp entry, VariableValues &variables,
                       function_ref<Error(Operation *, double steps)> permit);

} // namespace kiln

#endif // KILN_INTERPRETER_STEPS_H
