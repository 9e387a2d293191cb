//===- Binding.h - What an edge of the graph carries ----------------------===//

#ifndef KILN_LIB_IMPORT_TF_BINDING_H
#define KILN_LIB_IMPORT_TF_BINDING_H

#include "kiln/Builder/Builder.h"

namespace kiln::tf {

using namespace kiln::build;

/// A variable, a list, text or the like: see Objects.h.
struct Object;

/// A tensor, an object that exists only during the import, or neither.
struct Binding {
  Binding(Expr tensor = {}) : tensor(tensor) {}
  Binding(std::shared_ptr<const Object> object) : object(std::move(object)) {}

  explicit operator bool() const { return tensor || object; }

  Expr tensor;
  std::shared_ptr<const Object> object;
};

using Bindings = SmallVector<Binding, 0>;

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_BINDING_H
