//===- Signature.h - What an entry takes and gives ------------------------===//
//
// An entry is a public `func.func` whose arguments and results each carry the
// model's name for them in a `kiln.name` attribute. The symbols in the
// arguments' sizes are the open dimensions. Each first appears as a whole size,
// and later sizes may be formulas of it.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_SIGNATURE_H
#define KILN_DIALECTS_KILN_IR_SIGNATURE_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

inline constexpr llvm::StringLiteral kNameAttr = "kiln.name";

struct TensorSpec {
  std::string name;
  DType type;
  Shape shape;
};

struct Signature {
  /// The entry's name: "run" is called as NAME_run.
  std::string name;
  /// The open dimensions, in order of first appearance among the inputs.
  SmallVector<std::string> dims;
  SmallVector<TensorSpec, 0> inputs, outputs;
};

/// Reads the signature of `entry`, whose arguments and results are tensors.
/// Those without a name are called "input0", "output0" and so on.
Signature getSignature(mlir::func::FuncOp entry);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_SIGNATURE_H
