//===- Nested.h - A region under construction -----------------------------===//

#ifndef KILN_LIB_BUILDER_NESTED_H
#define KILN_LIB_BUILDER_NESTED_H

#include "kiln/Builder/ControlFlow.h"

namespace kiln::build {

/// Holds a region until the op that it belongs to can be made, which takes the
/// types that the region yields.
class Nested {
public:
  Nested(Builder &builder, ArrayRef<mlir::Type> argumentTypes);
  Nested(const Nested &) = delete;
  Nested &operator=(const Nested &) = delete;
  ~Nested() { holder->erase(); }

  Exprs getArguments() const;

  /// Points the builder into the region while `build` runs.
  void extend(function_ref<void()> build);

  /// The same, but if `build` is bound to fail, makes the region do only that
  /// and returns the error.
  std::optional<BuildError> extendOrFail(function_ref<void()> build);

  /// What holds at the end of the region.
  const SizeFacts &getFacts() const { return facts; }
  /// Whether `size` has no meaning outside the region.
  bool isLocal(Dim size) const;

  /// Ends the region, and makes it `target`.
  void finish(ArrayRef<Expr> yielded, mlir::Region &target);

private:
  mlir::Block &getBlock() const { return holder->getRegion(0).front(); }

  Builder &builder;
  Operation *holder;
  SizeFacts facts;
  /// The node that the builder was at when `extend` ended.
  Location lastLocation;
};

/// A symbol for a size that depends on data.
Dim createDataSymbol(MLIRContext *context);

} // namespace kiln::build

#endif // KILN_LIB_BUILDER_NESTED_H
