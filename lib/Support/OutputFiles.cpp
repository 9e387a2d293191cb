//===- OutputFiles.cpp - Files that appear whole or not at all ------------===//

#include "kiln/Support/OutputFiles.h"

#include "kiln/Support/Text.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <filesystem>
#include <utility>

using namespace kiln;
namespace fs = llvm::sys::fs;

static Error cannotWrite(StringRef path, const Twine &reason) {
  return makeError("cannot write " +
                   (path == "-" ? "to standard output" : quote(path)) + ": " +
                   reason);
}

static std::error_code
writeTo(StringRef path, fs::OpenFlags flags,
        function_ref<void(llvm::raw_pwrite_stream &)> writer) {
  std::error_code code;
  llvm::raw_fd_ostream os(path, code, flags);
  if (code)
    return code;
  writer(os);
  if (path == "-")
    os.flush();
  else
    os.close();
  code = os.error();
  os.clear_error();
  return code;
}

//===----------------------------------------------------------------------===//
// TemporaryFile
//===----------------------------------------------------------------------===//

/// LLVM also takes over signals that the process ignores, as it does under
/// nohup, and would remove the files of a run that then goes on.
static void removeOnSignal(StringRef path) {
  SmallVector<int> ignored;
  for (int number : {SIGHUP, SIGINT, SIGQUIT, SIGXFSZ}) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) == 0 &&
        action.sa_handler == SIG_IGN)
      ignored.push_back(number);
  }
  llvm::sys::RemoveFileOnSignal(path);
  for (int number : ignored)
    std::signal(number, SIG_IGN);
}

// LLVM's TempFile would also replace each '%' in the name of the folder.
Expected<TemporaryFile> TemporaryFile::createIn(StringRef folder,
                                                unsigned mode) {
  while (true) {
    llvm::SmallString<128> path(folder);
    llvm::sys::path::append(
        path,
        ".kiln-" + llvm::utohexstr(llvm::sys::Process::GetRandomNumber()));
    int descriptor = -1;
    std::error_code code = fs::openFileForWrite(
        path, descriptor, fs::CD_CreateNew, fs::OF_None, mode);
    if (code == std::errc::file_exists)
      continue;
    if (code)
      return llvm::errorCodeToError(code);
    removeOnSignal(path);
    TemporaryFile file(path.str().str());
    if ((code = fs::closeFile(descriptor)))
      return llvm::errorCodeToError(code);
    return file;
  }
}

Expected<TemporaryFile> TemporaryFile::create() {
  llvm::SmallString<128> folder;
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, folder);
  Expected<TemporaryFile> file =
      createIn(folder, fs::owner_read | fs::owner_write);
  if (!file)
    return makeError("cannot make a temporary file in " + quote(folder) + ": " +
                     llvm::toString(file.takeError()) +
                     "; set TMPDIR to another folder");
  return file;
}

TemporaryFile::TemporaryFile(TemporaryFile &&other) noexcept
    : path(std::exchange(other.path, {})) {}

TemporaryFile::~TemporaryFile() {
  if (path.empty())
    return;
  std::ignore = fs::remove(path);
  llvm::sys::DontRemoveFileOnSignal(path);
}

std::error_code
TemporaryFile::write(function_ref<void(llvm::raw_pwrite_stream &)> writer) {
  return writeTo(path, fs::OF_None, writer);
}

//===----------------------------------------------------------------------===//
// OutputFiles
//===----------------------------------------------------------------------===//

Error OutputFile::write(function_ref<void(llvm::raw_pwrite_stream &)> writer) {
  if (std::error_code code = draft.write(writer))
    return cannotWrite(name, code.message());
  return Error::success();
}

/// Follows links to the file that `name` means, which need not exist. It stops
/// in /proc, where a link such as /dev/stdout's stands for an open descriptor.
static Expected<std::string> resolve(StringRef name) {
  constexpr int kMaxLinks = 40;
  std::error_code code;
  std::filesystem::path path = std::filesystem::absolute(name.str(), code);
  for (int links = 0; !code && links < kMaxLinks; ++links) {
    std::filesystem::path folder =
        std::filesystem::canonical(path.parent_path(), code);
    if (code)
      break;
    path = folder / path.filename();
    if (path.native().starts_with("/proc/") ||
        !fs::is_symlink_file(path.native()))
      return path.native();
    path = folder / std::filesystem::read_symlink(path, code);
  }
  if (code == std::errc::no_such_file_or_directory)
    return cannotWrite(name, "its folder does not exist");
  return cannotWrite(name, code ? code.message() : "its links form a loop");
}

Expected<OutputFile &> OutputFiles::add(StringRef path) {
  std::string destination = "-";
  if (path != "-")
    if (Error error = resolve(path).moveInto(destination))
      return error;

  fs::file_status status;
  if (path != "-" && !fs::status(destination, status) &&
      fs::is_directory(status))
    return cannotWrite(path, "it is a folder");
  bool isStream =
      path == "-" || destination.starts_with("/proc/") || fs::is_other(status);
  if (!isStream && llvm::any_of(files, [&](const OutputFile &file) {
        return file.destination == destination;
      }))
    return cannotWrite(path, "two outputs would go to this one file");

  Expected<TemporaryFile> draft =
      isStream
          ? TemporaryFile::create()
          : TemporaryFile::createIn(llvm::sys::path::parent_path(destination),
                                    fs::all_read | fs::all_write);
  if (!draft)
    return cannotWrite(path, llvm::toString(draft.takeError()));
  return files.emplace_back(path.str(), destination, isStream,
                            std::move(*draft));
}

static std::error_code copyToStream(StringRef from, StringRef to) {
  auto content = llvm::MemoryBuffer::getFile(from, /*IsText=*/false,
                                             /*RequiresNullTerminator=*/false);
  if (!content)
    return content.getError();
  return writeTo(to, fs::OF_Append,
                 [&](raw_ostream &os) { os << (*content)->getBuffer(); });
}

Error OutputFiles::commit() {
  // Streams go first: they are the likelier to fail, and cannot be taken back.
  for (const OutputFile &file : files)
    if (file.stream)
      if (auto code = copyToStream(file.getDraftPath(), file.destination))
        return cannotWrite(file.name, code.message());

  // A signal between two renames would leave a new file beside an old one.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  llvm::scope_exit unblock(
      [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });

  SmallVector<StringRef> placed;
  for (const OutputFile &file : files) {
    if (file.stream)
      continue;
    if (auto code = fs::rename(file.getDraftPath(), file.destination)) {
      for (StringRef path : placed)
        std::ignore = fs::remove(path);
      return cannotWrite(file.name, code.message());
    }
    placed.push_back(file.destination);
  }
  files.clear();
  return Error::success();
}
