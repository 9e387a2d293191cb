//===- OutputFiles.h - Files that appear whole or not at all --------------===//

#ifndef KILN_SUPPORT_OUTPUTFILES_H
#define KILN_SUPPORT_OUTPUTFILES_H

#include "kiln/Support/LLVM.h"

#include "llvm/Support/raw_ostream.h"

#include <list>
#include <string>

namespace kiln {

/// A new, empty file that is removed with this object, or on a fatal signal.
class TemporaryFile {
public:
  /// Makes one in the system's folder for temporary files.
  static Expected<TemporaryFile> create();

  /// Makes one in `folder`. An error is the system's reason alone.
  static Expected<TemporaryFile> createIn(StringRef folder, unsigned mode);

  TemporaryFile(TemporaryFile &&other) noexcept;
  ~TemporaryFile();

  const std::string &getPath() const { return path; }

  /// Replaces the content by what `writer` writes.
  std::error_code write(function_ref<void(llvm::raw_pwrite_stream &)> writer);

private:
  explicit TemporaryFile(std::string path) : path(std::move(path)) {}

  std::string path;
};

/// One file of `OutputFiles`.
class OutputFile {
public:
  OutputFile(std::string name, std::string destination, bool isStream,
             TemporaryFile draft)
      : name(std::move(name)), destination(std::move(destination)),
        stream(isStream), draft(std::move(draft)) {}

  /// A file that has no destination, and is only ever a draft.
  explicit OutputFile(TemporaryFile draft)
      : name(draft.getPath()), draft(std::move(draft)) {}

  /// Whether the destination is a device or a pipe, which has no place for a
  /// second file beside it.
  bool isStream() const { return stream; }

  /// Where the content waits for the commit, for a writer that needs a path.
  StringRef getDraftPath() const { return draft.getPath(); }

  Error write(function_ref<void(llvm::raw_pwrite_stream &)> writer);

private:
  friend class OutputFiles;

  std::string name, destination;
  bool stream = false;
  TemporaryFile draft;
};

/// Files that are drafted under temporary names, and then all put in place. An
/// error or a signal before that leaves every destination as it was.
class OutputFiles {
public:
  /// Adds the file `path`, failing now if it could not be written later. A
  /// symbolic link is followed. A device or pipe, such as /dev/null or
  /// /dev/stdout, is written to and not replaced; "-" is standard output.
  Expected<OutputFile &> add(StringRef path);

  Error commit();

private:
  std::list<OutputFile> files;
};

} // namespace kiln

#endif // KILN_SUPPORT_OUTPUTFILES_H
