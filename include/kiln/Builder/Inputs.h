//===- Inputs.h - An entry's inputs, from declarations and flags ----------===//

#ifndef KILN_BUILDER_INPUTS_H
#define KILN_BUILDER_INPUTS_H

#include "kiln/Builder/Builder.h"
#include "kiln/Import/ImportOptions.h"

namespace kiln::build {

/// What a model says of a tensor that is fed.
struct Declaration {
  std::string name;
  std::optional<DType> type;
  /// Each size is a constant or a symbol: see `getAxisSymbol` for one that has
  /// no name.
  std::optional<Shape> shape;
};

/// The symbol INPUT.AXIS.
Dim getAxisSymbol(StringRef input, int64_t axis);

/// Adds an argument for each of `inputs`, with the sizes that `options` give
/// it, and requires the bounds. Checks the samples, if there are any.
SmallVector<Expr> addInputs(Builder &builder, ArrayRef<Declaration> inputs,
                            const ImportOptions &options);

/// Gives `value` the declared type, and checks its fixed sizes. `what` names
/// it.
Tensor fitToDeclaration(const Tensor &value, const Declaration &declaration,
                        const Twine &what);

} // namespace kiln::build

#endif // KILN_BUILDER_INPUTS_H
