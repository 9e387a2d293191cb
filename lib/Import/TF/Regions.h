//===- Regions.h - Branches and loops over any values ---------------------===//
//
// Both also pass on the walk's cells.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_REGIONS_H
#define KILN_LIB_IMPORT_TF_REGIONS_H

#include "Lists.h"
#include "Walk.h"

#include <functional>

namespace kiln::tf {

/// TensorFlow's truth of a tensor: that a scalar is not zero, or that any other
/// is not empty.
Expr toCondition(const Binding &value);

/// Runs `side`, which may give empty bindings, with true or with false.
Bindings importBranch(Walk &walk, const Binding &condition,
                      function_ref<Bindings(bool)> side);

struct LoopParts {
  /// Empty for a value that is not needed.
  Bindings inits;
  /// Those that are known not to change, which may be too few.
  SmallVector<bool> isInvariant;
  std::function<Binding(ArrayRef<Binding>)> condition;
  bool isConditionPure = false;
  std::function<Bindings(ArrayRef<Binding>)> body;
};

/// Gives the last carried values. The parts are imported several times.
Bindings importLoop(Walk &walk, const LoopParts &parts);

/// Reads an item, which in a counted loop may be a row of the scan.
Binding readItem(Walk &walk, const Binding &list, Expr index,
                 const ItemHint &hint);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_REGIONS_H
