//===- Manual.h - The help, the manual page and completions ---------------===//

#ifndef KILN_TOOLS_KILN_MANUAL_H
#define KILN_TOOLS_KILN_MANUAL_H

#include "CommandLine.h"

namespace kiln {

/// Prints what `kiln --generate FORMAT` does.
Error printManual(StringRef format, StringRef version, raw_ostream &os);

/// Describes `command` and its flags, or with None lists the commands.
void printHelp(Command command, raw_ostream &os);

} // namespace kiln

#endif // KILN_TOOLS_KILN_MANUAL_H
