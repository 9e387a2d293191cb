//===- ReadLog.h - The files that a result was made from ------------------===//

#ifndef KILN_SUPPORT_READLOG_H
#define KILN_SUPPORT_READLOG_H

#include "kiln/Support/LLVM.h"

#include <set>
#include <string>

namespace kiln {

/// Collects the files that the process reads while it lives. There is at most
/// one at a time.
class ReadLog {
public:
  ReadLog();
  ReadLog(const ReadLog &) = delete;
  ~ReadLog();

  /// Adds `path` to the log, if there is one. `readFile` does this itself.
  static void note(const Twine &path);

  /// A rule, for Make or Ninja, by which `target` depends on those files.
  Expected<std::string> getRule(StringRef target) const;

private:
  std::set<std::string> paths;
};

} // namespace kiln

#endif // KILN_SUPPORT_READLOG_H
