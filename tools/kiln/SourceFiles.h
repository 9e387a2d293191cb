//===- SourceFiles.h - Keeps outputs from replacing inputs ----------------===//

#ifndef KILN_TOOLS_KILN_SOURCEFILES_H
#define KILN_TOOLS_KILN_SOURCEFILES_H

#include "CommandLine.h"
#include "kiln/Support/OutputFiles.h"

namespace kiln {

/// Adds the output `path`, which follows from `flag`, unless the command line
/// names that file as one to read.
Expected<OutputFile &> addOutput(OutputFiles &files, const CommandLine &line,
                                 Flag flag, StringRef path);

} // namespace kiln

#endif // KILN_TOOLS_KILN_SOURCEFILES_H
