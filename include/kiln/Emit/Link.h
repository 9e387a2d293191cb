//===- Link.h - From an object file to a shared library -------------------===//

#ifndef KILN_EMIT_LINK_H
#define KILN_EMIT_LINK_H

#include "kiln/Support/LLVM.h"

namespace kiln {

/// The path of a library that was built or installed beside this program.
Expected<std::string> findOwnLibrary(StringRef name);

/// Links `object`, which is for this machine's architecture, with the archive
/// `runtime`: by default, the one that was built or installed beside this
/// program. `extras` are the user's objects and libraries. It runs no other
/// program.
Error linkSharedLibrary(StringRef object, StringRef output,
                        StringRef runtime = "",
                        ArrayRef<std::string> extras = {});

/// Links a shared library through which `symbols` of `files` can be looked up.
Error linkFunctions(ArrayRef<std::string> files, ArrayRef<std::string> symbols,
                    StringRef output);

} // namespace kiln

#endif // KILN_EMIT_LINK_H
