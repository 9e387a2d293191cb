//===- Link.h - From an object file to a shared library -------------------===//

#ifndef KILN_EMIT_LINK_H
#define KILN_EMIT_LINK_H

#include "kiln/Support/LLVM.h"

namespace kiln {

/// The path of a library that was built or installed beside this program.
Expected<std::string> findOwnLibrary(StringRef name);

/// Links `object`, which is for this machine's architecture, with the archive
/// `runtime`: by default, the one that was built or installed beside this
/// program. It runs no other program.
Error linkSharedLibrary(StringRef object, StringRef output,
                        StringRef runtime = "");

} // namespace kiln

#endif // KILN_EMIT_LINK_H
