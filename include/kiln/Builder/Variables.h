//===- Variables.h - State, and gradients by it ---------------------------===//

#ifndef KILN_BUILDER_VARIABLES_H
#define KILN_BUILDER_VARIABLES_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

/// A bool on a variable or weight, if the model says whether it is trained.
inline constexpr llvm::StringLiteral kTrainableAttr = "kiln.trainable";

/// The variable `name` of `module`, which is added if it is new. It starts as
/// the stored weight of that name.
VariableOp declareVariable(mlir::ModuleOp module, StringRef name,
                           TensorType type);

/// The same for an internal variable, which starts filled with `scalar`.
VariableOp declareInternal(mlir::ModuleOp module, StringRef name,
                           ArrayRef<Dim> shape, const Tensor &scalar);

Expr read(Builder &builder, VariableOp variable);
/// `value` must have the variable's element type and shape.
void write(VariableOp variable, Expr value);

/// Replaces all that `builder` has made so far of each weight or variable in
/// `names` by one value, which a gradient can be taken by. It is null if there
/// is none. A read that may follow a write is refused.
SmallVector<Expr> unifyUses(Builder &builder, ArrayRef<StringRef> names);

/// The gradient of the sum of `output` by each of `inputs`.
SmallVector<Expr> gradient(Expr output, ArrayRef<Expr> inputs);

} // namespace kiln::build

#endif // KILN_BUILDER_VARIABLES_H
