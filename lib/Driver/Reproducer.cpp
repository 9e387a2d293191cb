//===- Reproducer.cpp - What a crash leaves to reproduce it by ------------===//

#include "kiln/Driver/Reproducer.h"

#include "Shell.h"
#include "kiln/Support/Text.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/Signals.h"

#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>
#include <unistd.h>

using namespace kiln;

namespace {
struct State {
  /// Empty unless reproducers are enabled.
  std::string version, commandLine;
  bool linksUserCode = false;

  int scopeCount = 0;
  mlir::OwningOpRef<mlir::ModuleOp> input;
  std::string pipeline;
  /// The innermost pass that has started and not succeeded.
  std::atomic<const char *> pass = nullptr;
};
} // namespace

static State &getState() {
  static State state;
  return state;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static void printComment(StringRef text, raw_ostream &os) {
  for (StringRef line : llvm::split(text.rtrim('\n'), '\n'))
    os << "// " << escapeUnprintable(line) << '\n';
}

static void printInput(State &state, raw_ostream &os) {
  // Without `assumeVerified` the printer would wait for the context's threads.
  mlir::AsmState printer(
      *state.input, mlir::OpPrintingFlags().enableDebugInfo().assumeVerified());
  printer.attachResourcePrinter(
      "mlir_reproducer", [&](mlir::Operation *, mlir::AsmResourceBuilder &out) {
        out.buildString("pipeline", state.pipeline);
        out.buildBool("disable_threading", true);
        out.buildBool("verify_each", true);
      });
  state.input->print(os, printer);
}

std::string kiln::reportBug(StringRef what) {
  State &state = getState();
  std::string message = "this is a bug in kiln";
  if (state.linksUserCode && !state.input)
    message += ", or in a C function of --link";
  message += ": " + what.rtrim().str();
  if (const char *pass = state.pass)
    message += ", in the pass " + quote(pass);
  if (state.version.empty())
    return message;

  int descriptor = -1;
  llvm::SmallString<128> path;
  if (std::error_code code = llvm::sys::fs::createTemporaryFile(
          "kiln-crash", "mlir", descriptor, path))
    return message + "; cannot write a reproducer: " + code.message();
  llvm::raw_fd_ostream os(descriptor, /*shouldClose=*/true);
  printComment(message + "\nversion: " + state.version, os);
  printComment("command:" + state.commandLine, os);
  if (state.input) {
    printComment(("replay: kiln-opt --run-reproducer " + path + "\n").str(),
                 os);
    os.flush();
    // The stack that has crashed may have no room left.
    std::thread([&] { printInput(state, os); }).join();
    os.flush();
  }
  std::string stack;
  llvm::raw_string_ostream stackStream(stack);
  llvm::sys::PrintStackTrace(stackStream);
  printComment("\n" + stack, os);
  os.close();
  std::error_code code = os.error();
  os.clear_error();
  if (code)
    return message + "; cannot write " + quote(path) + ": " + code.message();
  return message + "; a reproducer is in " + quote(path);
}

//===----------------------------------------------------------------------===//
// Signals
//===----------------------------------------------------------------------===//

static void onCrash(int number) {
  llvm::sys::RunInterruptHandlers();
  // The crash may have left a lock held that the report needs.
  constexpr unsigned kSeconds = 60;
  alarm(kSeconds);
  static std::atomic_flag isReporting;
  while (isReporting.test_and_set())
    pause();
  llvm::errs() << "kiln: error: ";
  llvm::errs() << reportBug(strsignal(number)) << '\n';
  std::raise(number);
}

static void takeSignals() {
  // LLVM takes the signals once, and gives this thread a spare stack. It must
  // do so first, and leave ignored those that were.
  SmallVector<int> ignored;
  for (int number = 1; number < NSIG; ++number)
    if (struct sigaction action = {};
        sigaction(number, nullptr, &action) == 0 &&
        action.sa_handler == SIG_IGN)
      ignored.push_back(number);
  llvm::sys::AddSignalHandler([](void *) {}, nullptr);
  for (int number : ignored)
    std::signal(number, SIG_IGN);

  struct sigaction action = {};
  action.sa_handler = onCrash;
  action.sa_flags = SA_ONSTACK | SA_RESETHAND;
  for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    sigaction(number, &action, nullptr);
}

static bool needsQuotes(StringRef word) {
  return word.empty() || llvm::any_of(word, [](char c) {
           return !llvm::isAlnum(c) && !StringRef("+,-./:=_").contains(c);
         });
}

void kiln::enableReproducers(StringRef version,
                             ArrayRef<StringRef> commandLine) {
  State &state = getState();
  state.version = version;
  for (StringRef word : commandLine) {
    state.commandLine +=
        " " + (needsQuotes(word) ? quoteForShell(word) : word.str());
    state.linksUserCode |= word.split('=').first == "--link";
  }
  takeSignals();
}

//===----------------------------------------------------------------------===//
// Passes
//===----------------------------------------------------------------------===//

ReproducerScope::ReproducerScope() {
  if (State &state = getState(); !state.version.empty())
    ++state.scopeCount;
}

ReproducerScope::~ReproducerScope() {
  if (State &state = getState();
      !state.version.empty() && --state.scopeCount == 0)
    state.input = nullptr;
}

namespace {
class PassTracker : public mlir::PassInstrumentation {
  void runBeforePass(mlir::Pass *pass, mlir::Operation *) override {
    // One that only runs others on each function has no name.
    if (pass->getArgument().empty())
      return;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a literal.
    running.push_back(pass->getArgument().data());
    getState().pass = running.back();
    injectFault(pass);
  }

  void runAfterPass(mlir::Pass *pass, mlir::Operation *) override {
    if (pass->getArgument().empty())
      return;
    running.erase(llvm::find(running, pass->getArgument().data()));
    getState().pass = running.empty() ? nullptr : running.back();
  }

  /// KILN_TEST_CRASH=PASS:KIND lets tests see each kind of crash.
  void injectFault(mlir::Pass *pass) {
    const char *request = std::getenv("KILN_TEST_CRASH");
    auto [name, kind] = StringRef(request ? request : "").split(':');
    if (name != pass->getArgument())
      return;
    if (kind == "signal")
      std::raise(SIGSEGV);
    if (kind == "fatal")
      llvm::report_fatal_error("a test asked for a fatal error");
    assert(kind != "assert" && "a test asked for a failed assertion");
    signalPassFailure(pass);
  }

  /// MLIR calls an instrumentation under a lock.
  SmallVector<const char *> running;
};
} // namespace

/// Whether an error is about an op, as a verifier's is, and not about a node.
static bool isInternal(StringRef message) {
  return llvm::Regex("^'[a-z_]+\\.[a-z_.0-9]+' op ").match(message) ||
         message.contains("does not dominate") ||
         message.starts_with("failed to legalize");
}

/// Verifying takes longer than most passes, so a large module is verified only
/// at the end. Its reproducer still finds the pass at fault.
static LogicalResult runAndVerify(mlir::PassManager &passes,
                                  mlir::ModuleOp module) {
  int64_t opsLeft = 4096;
  mlir::WalkResult count = module.walk([&](mlir::Operation *) {
    return --opsLeft < 0 ? mlir::WalkResult::interrupt()
                         : mlir::WalkResult::advance();
  });
  passes.enableVerifier(!count.wasInterrupted());
  if (failed(passes.run(module)))
    return failure();
  return count.wasInterrupted() ? mlir::verify(module) : success();
}

LogicalResult kiln::runPasses(mlir::PassManager &passes,
                              mlir::ModuleOp module) {
  State &state = getState();
  if (state.version.empty())
    return runAndVerify(passes, module);
  ReproducerScope scope;
  state.input = module.clone();
  state.pipeline = "builtin.module(";
  llvm::raw_string_ostream pipeline(state.pipeline);
  llvm::interleave(
      passes, pipeline,
      [&](mlir::Pass &pass) { pass.printAsTextualPipeline(pipeline); }, ",");
  pipeline << ')';
  passes.addInstrumentation(std::make_unique<PassTracker>());

  mlir::Location location = mlir::UnknownLoc::get(module.getContext());
  std::string fault;
  bool isUsersError = false;
  {
    mlir::ScopedDiagnosticHandler handler(
        module.getContext(), [&](mlir::Diagnostic &diagnostic) {
          if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error)
            return failure();
          if (fault.empty() && !isInternal(diagnostic.str()))
            isUsersError = true;
          if (fault.empty() && !isUsersError) {
            fault = diagnostic.str();
            location = diagnostic.getLocation();
          }
          return success(!isUsersError);
        });
    if (succeeded(runAndVerify(passes, module)))
      return success();
  }
  if (!isUsersError)
    mlir::emitError(
        location,
        reportBug(fault.empty() ? "a failure with no reason" : fault));
  state.pass = nullptr;
  return failure();
}
