//===- Graphviz.cpp - Runs dot --------------------------------------------===//

#include "kiln/Inspect/Drawing.h"

#include "kiln/Support/OutputFiles.h"
#include "kiln/Support/Text.h"

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

using namespace kiln;

Expected<std::string> inspect::findGraphviz() {
  if (llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName("dot"))
    return *path;
  return makeError("a picture needs Graphviz, and its program `dot` is not on "
                   "the PATH; install it (on Debian, `apt install graphviz`), "
                   "or write a .dot file, which needs nothing");
}

Error inspect::render(StringRef dot, StringRef format, StringRef path) {
  Expected<std::string> program = findGraphviz();
  if (!program)
    return program.takeError();
  Expected<TemporaryFile> source = TemporaryFile::create();
  if (!source)
    return source.takeError();
  Expected<TemporaryFile> log = TemporaryFile::create();
  if (!log)
    return log.takeError();
  if (std::error_code code = source->write([&](raw_ostream &os) { os << dot; }))
    return makeError("cannot write " + quote(source->getPath()) + ": " +
                     code.message());

  // All goes by redirection, so no name is taken for a flag.
  std::string flag = ("-T" + format).str(), reason;
  int status = llvm::sys::ExecuteAndWait(
      *program, {"dot", flag}, /*Env=*/std::nullopt,
      {StringRef(source->getPath()), path, StringRef(log->getPath())},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &reason);
  if (status == 0)
    return Error::success();
  if (auto said = llvm::MemoryBuffer::getFile(log->getPath());
      said && (*said)->getBufferSize() > 0)
    reason = (*said)->getBuffer().trim().take_front(400);
  return makeError(
      "Graphviz could not draw the graph: " +
      (reason.empty() ? "status " + std::to_string(status) : reason) +
      "; draw less with --depth or --scope, or write a .dot file");
}
