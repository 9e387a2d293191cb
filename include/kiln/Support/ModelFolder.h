//===- ModelFolder.h - The files that a model may name --------------------===//

#ifndef KILN_SUPPORT_MODELFOLDER_H
#define KILN_SUPPORT_MODELFOLDER_H

#include "kiln/Support/LLVM.h"

namespace kiln {

/// Refuses `path`, which the model in the file `modelPath` has led to, unless
/// it is an ordinary file in the model's folder once links are followed. If the
/// model is itself a link, its target's folder counts too, and so does a blob
/// of the Hugging Face cache. A file that is missing is left to its reader.
///
/// The error is a complete message.
Error checkInModelFolder(StringRef modelPath, StringRef path);

} // namespace kiln

#endif // KILN_SUPPORT_MODELFOLDER_H
