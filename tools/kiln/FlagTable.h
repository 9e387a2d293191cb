//===- FlagTable.h - What the parser knows of commands and flags ----------===//
//
// The help, the manual page and the shells' completions are all made from this.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TOOLS_KILN_FLAGTABLE_H
#define KILN_TOOLS_KILN_FLAGTABLE_H

#include "CommandLine.h"

namespace kiln {

struct CommandInfo {
  Command command;
  StringRef name, summary, usage;
};

struct FlagInfo {
  Flag flag;
  /// A set of `bit(command)`.
  unsigned commands;
  /// `value` is empty for a switch.
  StringRef spelling, value, help;
  bool repeats = false;

  /// `help`, and whether the flag can be repeated.
  std::string describe() const {
    return help.str() + (repeats && !value.empty() ? " Repeatable." : "");
  }
};

/// Both are in the order of the help.
ArrayRef<CommandInfo> listCommands();
SmallVector<FlagInfo, 0> listFlags(Command command);

const CommandInfo &getInfo(Command command);
bool takesModel(Command command);

} // namespace kiln

#endif // KILN_TOOLS_KILN_FLAGTABLE_H
