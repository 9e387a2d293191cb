//===- OpTable.h - The ops that kiln imports ------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_OPTABLE_H
#define KILN_LIB_IMPORT_TF_OPTABLE_H

#include "Node.h"

namespace kiln::tf {

/// A row of Ops.def.
struct OpInfo {
  /// `Wide` ops compute in f32 on f16 and bf16.
  enum Precision : uint8_t { Plain, Wide };

  StringRef name;
  Binding (*import)(Node &node);
  Precision precision;
  StringRef outputs;
  StringRef defaults;
  StringRef note;

  std::optional<StringRef> findDefault(StringRef attribute) const;
};

/// The row for an op, or null.
const OpInfo *findOp(StringRef name);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_OPTABLE_H
