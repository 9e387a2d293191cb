//===- OpTable.h - The ops that kiln imports ------------------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_OPTABLE_H
#define KILN_LIB_IMPORT_ONNX_OPTABLE_H

#include "Node.h"

namespace kiln::onnx {

/// Gives a node's first output, and sets any others.
using OpImporter = Binding (*)(Node &node);

/// A row of Ops.def or MicrosoftOps.def.
struct OpInfo {
  /// `Wide` ops compute in f32 on f16 and bf16.
  enum Precision : uint8_t { Plain, Wide };

  StringRef name;
  OpImporter import;
  int64_t maxInputs;
  Precision precision;
  StringRef attributes;
  StringRef note;

  bool knowsAttribute(StringRef attribute) const;
};

/// The row for an op of the standard domain or ONNX Runtime's, or null.
const OpInfo *findOp(StringRef name, StringRef domain = "");

/// Applies the op `name` that a node names as its activation, with those of the
/// attributes alpha, beta and gamma that are given.
Expr applyActivation(Node &node, StringRef name, Expr x,
                     std::array<std::optional<float>, 3> parameters);

#define ONNX_OP(Name, ...) Binding import##Name(Node &node);
#include "Ops.def"

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_OPTABLE_H
