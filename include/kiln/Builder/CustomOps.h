//===- CustomOps.h - Ops that the user defines ----------------------------===//
//
// A definition is a function in kiln IR, or the declaration of a C function.
// docs/custom-ops.md has the format. Faults throw a BuildError.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_CUSTOMOPS_H
#define KILN_BUILDER_CUSTOMOPS_H

#include "kiln/Builder/ControlFlow.h"

#include "mlir/IR/OwningOpRef.h"

#include <map>

namespace kiln::build {

/// A node's attributes. A number is a scalar, a list is a vector, and a string
/// is a vector of bytes. One of any other kind has no value.
using CustomAttributes = std::map<std::string, std::optional<Tensor>>;

Tensor makeStringAttribute(StringRef text);

struct CustomResults {
  Exprs values;
  /// The `kiln.name` of each, or "".
  SmallVector<StringRef> names;
};

class CustomOps {
public:
  explicit CustomOps(MLIRContext *context) : context(context) {}
  CustomOps(const CustomOps &) = delete;
  CustomOps &operator=(const CustomOps &) = delete;
  ~CustomOps();

  /// Adds all the definitions in `text`, or none. `origin` is its file's name.
  void add(StringRef text, StringRef origin);

  /// Makes these the ops that importers find in the context, while they last.
  void publish();

  /// The published ops, if they define `op`, or null.
  static const CustomOps *find(MLIRContext *context, StringRef op);

  /// Builds the first definition of `op` that fits the types of `inputs`.
  CustomResults apply(Builder &builder, StringRef op, ArrayRef<Expr> inputs,
                      const CustomAttributes &attributes) const;

private:
  MLIRContext *context;
  SmallVector<mlir::OwningOpRef<mlir::ModuleOp>, 1> modules;
  std::map<std::string, SmallVector<mlir::func::FuncOp, 1>> byName;
};

/// A sentence that says how to define the op `name`.
std::string adviseDefining(StringRef name);

} // namespace kiln::build

#endif // KILN_BUILDER_CUSTOMOPS_H
