//===- Call.cpp - What every function of the driver does ------------------===//

#include "driver/Call.h"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <pthread.h>

namespace kiln::emulator {

static std::mutex stateMutex;
/// Never destroyed, since a program's own destructors may call the driver.
static State *theState;

/// The last failure on this thread. Callers may keep the text for ever.
static thread_local Result lastResult;
static thread_local const char *lastText;

static State &getState() {
  if (!theState)
    theState = new State;
  return *theState;
}

uintptr_t getFreshHandle() {
  static std::atomic<uintptr_t> last = uintptr_t(0xe5) << 48;
  return last += 16;
}

static Result remember(Result result, const std::string &text) {
  static auto *texts = new std::set<std::string>;
  lastText = texts->insert(text).first->c_str();
  return lastResult = result;
}

/// Counts a call, and returns whether it is the one that must fail.
static bool countCall(State &state, std::string_view name) {
  int64_t ofAll = ++state.callCount;
  int64_t ofFunction = ++state.report.calls[std::string(name)];
  const Settings &settings = state.settings;
  if (settings.failingFunction.empty())
    return ofAll == settings.failingCall;
  return name == settings.failingFunction && ofFunction == settings.failingCall;
}

Result call(const char *name, const std::function<void(State &)> &body,
            CallKind kind) {
  std::lock_guard lock(stateMutex);
  try {
    State &state = getState();
    bool mustFail = countCall(state, name);
    if (kind != CallKind::BeforeInit && !state.isInitialized)
      fail(Result::NotInitialized, "cuInit has not succeeded");
    if (!mustFail || kind == CallKind::Cleanup)
      body(state);
    if (mustFail)
      fail(std::string_view(name).find("Alloc") == std::string_view::npos
               ? Result::Unknown
               : Result::OutOfMemory,
           "KILN_EMULATOR_FAIL made this call fail");
    return Result::Success;
  } catch (const Failure &failure) {
    return remember(failure.result, failure.text);
  } catch (const std::bad_alloc &) {
    return Result::OutOfMemory;
  }
}

/// Otherwise a child would wait for a thread that it does not have, at its exit
/// if not before.
[[gnu::constructor]] static void holdStateDuringForks() {
  auto release = [] { stateMutex.unlock(); };
  pthread_atfork([] { stateMutex.lock(); }, release, release);
}

[[gnu::destructor]] static void writeReportAtExit() {
  std::lock_guard lock(stateMutex);
  if (theState)
    theState->writeReport();
}

const char *kilnEmulatorReport() {
  static thread_local std::string text;
  std::lock_guard lock(stateMutex);
  try {
    text = getState().getReport();
  } catch (const Failure &) {
    text = "{}";
  }
  return text.c_str();
}

void kilnEmulatorReset() {
  std::lock_guard lock(stateMutex);
  // One at a time, or a long chain would be freed by deep recursion.
  if (theState)
    for (auto &[number, work] : theState->pending)
      work->after.clear();
  delete theState;
  theState = nullptr;
  lastText = nullptr;
}

Result cuGetErrorName(Result result, const char **name) {
  if (!name)
    return Result::InvalidValue;
  switch (result) {
#define KILN_EMULATOR_RESULT(NAME, CODE, TEXT)                                 \
  case Result::NAME:                                                           \
    *name = "CUDA_" TEXT;                                                      \
    return Result::Success;
    KILN_EMULATOR_RESULTS(KILN_EMULATOR_RESULT)
#undef KILN_EMULATOR_RESULT
  }
  *name = nullptr;
  return Result::InvalidValue;
}

/// Unlike the real driver's, this tells what went wrong in the last call.
Result cuGetErrorString(Result result, const char **text) {
  Result found = cuGetErrorName(result, text);
  if (found == Result::Success && result == lastResult && lastText)
    *text = lastText;
  return found;
}

} // namespace kiln::emulator
