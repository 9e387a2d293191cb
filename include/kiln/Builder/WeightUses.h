//===- WeightUses.h - One value for each of many weights ------------------===//

#ifndef KILN_BUILDER_WEIGHTUSES_H
#define KILN_BUILDER_WEIGHTUSES_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

/// `unifyUses` for each of `names`, in one walk over the entry.
SmallVector<Expr> unifyEach(Builder &builder, ArrayRef<StringRef> names);

} // namespace kiln::build

#endif // KILN_BUILDER_WEIGHTUSES_H
