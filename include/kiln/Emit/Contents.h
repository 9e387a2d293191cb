//===- Contents.h - What a compiled model offers a program ----------------===//

#ifndef KILN_EMIT_CONTENTS_H
#define KILN_EMIT_CONTENTS_H

#include "Kiln/IR/Signature.h"
#include "kiln/Weights/Tensor.h"

namespace kiln {

struct VariableSpec {
  TensorSpec tensor;
  /// The first value, or one element that fills it.
  Tensor initial;
  bool isInternal = false;
};

/// The signatures of the entries of a module that is not lowered yet.
SmallVector<Signature, 0> getEntries(mlir::ModuleOp module);

/// The variables of such a module, in the order of their indices.
Expected<SmallVector<VariableSpec, 0>> getVariables(mlir::ModuleOp module);

/// Whether a size of `output` is no function of the entry's open dimensions.
bool isSizedByData(const Signature &entry, const TensorSpec &output);

} // namespace kiln

#endif // KILN_EMIT_CONTENTS_H
