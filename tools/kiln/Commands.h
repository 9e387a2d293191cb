//===- Commands.h - What each command does --------------------------------===//

#ifndef KILN_TOOLS_KILN_COMMANDS_H
#define KILN_TOOLS_KILN_COMMANDS_H

#include "CommandLine.h"

namespace kiln {

Error compileCommand(const CommandLine &line);
Error runCommand(const CommandLine &line);
Error trainCommand(const CommandLine &line);
Error benchCommand(const CommandLine &line);
Error configCommand(const CommandLine &line);
Error showCommand(const CommandLine &line);
Error tfcompileCommand(const CommandLine &line);

} // namespace kiln

#endif // KILN_TOOLS_KILN_COMMANDS_H
