//===- CompileConfig.h - What tfcompile is told to compile ----------------===//

#ifndef KILN_IMPORT_TF_COMPILECONFIG_H
#define KILN_IMPORT_TF_COMPILECONFIG_H

#include "kiln/Support/DType.h"

#include <optional>
#include <string>

namespace kiln {

/// A `tf2xla.Config`.
struct CompileConfig {
  struct Item {
    /// As `--input` and `--output` name it: "x" or "split:1".
    std::string tensor;
    /// What the generated accessors call it, or "".
    std::string name;
    /// A feed or variable always has a shape, and a variable a type.
    std::optional<SmallVector<int64_t>> shape;
    std::optional<DType> type;
    bool isReadOnly = false;
  };
  SmallVector<Item, 0> feeds, fetches, variables;
};

/// Reads the file, binary or text. Its shapes must be fixed.
Expected<CompileConfig> readCompileConfig(StringRef path);

} // namespace kiln

#endif // KILN_IMPORT_TF_COMPILECONFIG_H
