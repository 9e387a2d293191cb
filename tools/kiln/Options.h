//===- Options.h - The meaning of flags' values ---------------------------===//

#ifndef KILN_TOOLS_KILN_OPTIONS_H
#define KILN_TOOLS_KILN_OPTIONS_H

#include "CommandLine.h"
#include "kiln/Import/ImportOptions.h"
#include "kiln/Target/Target.h"
#include "kiln/Weights/TensorFiles.h"

namespace kiln {

/// A word of the form NAME=VALUE.
struct Assignment {
  StringRef name, value;
};

/// Every way to read `word` as NAME=VALUE, since either may hold '='. The
/// shortest name is first.
SmallVector<Assignment> getAssignments(StringRef word);

/// Reads the flags that all commands mean alike: `--dim`, `--max-dim`,
/// `--shape`, `--const` and `--weights`.
Expected<ImportOptions> getImportOptions(const CommandLine &line);

/// The values of `flag`, each a tensor's name and given once.
Expected<SmallVector<std::string>> getNames(const CommandLine &line, Flag flag);

/// Reads the tensors of `--input NAME=FILE` and `--inputs`.
Expected<NamedTensors> getFeeds(const CommandLine &line);

/// Reads `--target`, `--precision`, `--triple`, `--cpu`, `--gpu` and
/// `--emulate`.
Expected<Target> getTarget(const CommandLine &line);

/// As `getTarget`, for code that this process is going to run.
Expected<Target> getHostTarget(const CommandLine &line);

/// The positive value of `flag`, or 0 if it is absent.
Expected<int> getCount(const CommandLine &line, Flag flag);

/// The error for a value of `flag`: "--dim 'n=x': " and `complaint`.
Error badValue(Flag flag, StringRef value, const Twine &complaint);

} // namespace kiln

#endif // KILN_TOOLS_KILN_OPTIONS_H
