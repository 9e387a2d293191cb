//===- kiln.cpp - The command-line tool -----------------------------------===//

#include "Commands.h"
#include "Manual.h"
#include "kiln/Driver/Reproducer.h"
#include "kiln/Import/ONNX/Import.h"
#include "kiln/Import/TF/Import.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/raw_ostream.h"

#include <csignal>
#include <cstdlib>
#include <exception>
#include <new>
#include <stdexcept>

using namespace kiln;

static constexpr llvm::StringLiteral kErrorPrefix = "kiln: error: ";
static constexpr llvm::StringLiteral kVersion =
    "kiln " KILN_VERSION " (LLVM " LLVM_VERSION_STRING ")";

/// Ends the process from anywhere, without allocating or leaving drafts behind.
[[noreturn]] static void die(const char *message) {
  llvm::sys::RunInterruptHandlers();
  llvm::errs() << kErrorPrefix << message << '\n';
  std::_Exit(EXIT_FAILURE);
}

[[noreturn]] static void dieOutOfMemory() {
  die("out of memory; the model or its dimensions are too large for this "
      "machine");
}

[[noreturn]] static void dieOfBug(const char *detail) {
  llvm::sys::RunInterruptHandlers();
  die(reportBug(detail).c_str());
}

/// LLVM cannot be unwound through, so nothing catches an exception: it ends up
/// here with the stack still whole.
[[noreturn]] static void dieOfException() {
  try {
    if (std::exception_ptr thrown = std::current_exception())
      std::rethrow_exception(thrown);
  } catch (const std::bad_alloc &) {
    dieOutOfMemory();
  } catch (const std::length_error &) {
    dieOutOfMemory();
  } catch (const std::exception &exception) {
    dieOfBug(exception.what());
  }
  dieOfBug("terminated");
}

static void installHandlers() {
  std::set_terminate(dieOfException);
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { dieOutOfMemory(); });
  llvm::install_fatal_error_handler(
      [](void *, const char *reason, bool) { dieOfBug(reason); });
  // `kiln ... | head` should end quietly, and a file that outgrows its limit
  // should be a failed write like any other.
  llvm::sys::SetOneShotPipeSignalFunction(
      llvm::sys::DefaultOneShotPipeSignalHandler);
  std::signal(SIGXFSZ, SIG_IGN);
}

static Error dispatch(ArrayRef<StringRef> words) {
  Expected<CommandLine> line = CommandLine::parse(words);
  if (!line)
    return line.takeError();
  if (line->has(Flag::Help)) {
    printHelp(line->getCommand(), llvm::outs());
    return Error::success();
  }
  if (line->has(Flag::Version)) {
    llvm::outs() << kVersion << '\n';
    return Error::success();
  }
  if (line->has(Flag::Generate))
    return printManual(line->get(Flag::Generate), KILN_VERSION, llvm::outs());
  switch (line->getCommand()) {
  case Command::None:
    printHelp(Command::None, llvm::errs());
    llvm::errs() << '\n';
    return makeError("no command is given");
  case Command::Compile:
    return compileCommand(*line);
  case Command::Run:
    return runCommand(*line);
  case Command::Train:
    return trainCommand(*line);
  case Command::Bench:
    return benchCommand(*line);
  case Command::Show:
    return showCommand(*line);
  case Command::Ops:
    if (line->has(Flag::TensorFlow))
      printSupportedTFOps(llvm::outs());
    else
      printSupportedONNXOps(llvm::outs());
    return Error::success();
  case Command::Config:
    return configCommand(*line);
  case Command::TFCompile:
    return tfcompileCommand(*line);
  }
  llvm_unreachable("unknown command");
}

static Error flushOutput() {
  llvm::outs().flush();
  std::error_code code = llvm::outs().error();
  llvm::outs().clear_error();
  if (code)
    return makeError("cannot write to standard output: " + code.message());
  return Error::success();
}

int main(int argc, char **argv) {
  installHandlers();
  enableReproducers(kVersion, SmallVector<StringRef>(argv, argv + argc));
  SmallVector<StringRef> words(argv + 1, argv + argc);
  Error error = dispatch(words);
  error = llvm::joinErrors(std::move(error), flushOutput());
  if (!error)
    return EXIT_SUCCESS;
  std::string message = llvm::toString(std::move(error));
  llvm::errs() << kErrorPrefix;
  for (StringRef line : llvm::split(StringRef(message).rtrim('\n'), '\n'))
    llvm::errs() << escapeUnprintable(line) << '\n';
  return EXIT_FAILURE;
}
