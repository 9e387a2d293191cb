//===- ClassHeader.h - A C++ class with tfcompile's accessors -------------===//

#ifndef KILN_EMIT_CLASSHEADER_H
#define KILN_EMIT_CLASSHEADER_H

#include "kiln/Support/DType.h"

#include <string>

namespace kiln {

/// A model with one entry and fixed shapes, as `kiln/tfcompile.h` sees it.
struct ClassSpec {
  struct Buffer {
    /// What named accessors call it, or "" for none.
    std::string name;
    /// The name of the input, output or variable.
    std::string tensor;
    DType type;
    SmallVector<int64_t> shape;
    /// Its position among the entry's inputs or outputs.
    size_t position = 0;
    bool isReadOnly = false;
  };
  /// With its namespaces: "foo::MatMul".
  std::string className;
  /// The prefix of the C symbols.
  std::string modelName;
  SmallVector<Buffer, 0> feeds, fetches, variables;
};

/// Refuses names that would not make valid C++.
Error checkClassNames(const ClassSpec &spec);

void writeClassHeader(const ClassSpec &spec, raw_ostream &os);

} // namespace kiln

#endif // KILN_EMIT_CLASSHEADER_H
