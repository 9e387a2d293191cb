//===- Pattern.h - Names that a flag chooses ------------------------------===//

#ifndef KILN_SUPPORT_PATTERN_H
#define KILN_SUPPORT_PATTERN_H

#include "kiln/Support/LLVM.h"

namespace kiln {

/// Those of `names` that the glob `pattern` matches. A name stands for itself,
/// whatever is in it. The error says what is wrong with the glob.
Expected<SmallVector<StringRef>> matchNames(StringRef pattern,
                                            ArrayRef<StringRef> names);

/// As `matchNames` for a value of `flag`, which must match one of `names`.
/// `kind` says what those are.
Expected<SmallVector<StringRef>> matchSomeNames(StringRef flag,
                                                StringRef pattern,
                                                ArrayRef<StringRef> names,
                                                StringRef kind);

} // namespace kiln

#endif // KILN_SUPPORT_PATTERN_H
