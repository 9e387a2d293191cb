//===- Call.h - What every function of the driver does --------------------===//

#ifndef KILN_EMULATOR_DRIVER_CALL_H
#define KILN_EMULATOR_DRIVER_CALL_H

#include "driver/State.h"

namespace kiln::emulator {

enum class CallKind {
  Ordinary,
  BeforeInit,
  /// It frees or waits. A failure that the settings ask for comes after it has
  /// done so, since no caller could recover otherwise.
  Cleanup,
};

/// Runs the body of the driver's function `name` under the one lock, and turns
/// a failure into its result.
Result call(const char *name, const std::function<void(State &)> &body,
            CallKind kind = CallKind::Ordinary);

/// The object that a caller's pointer points to.
template <typename T>
T &deref(T *pointer) {
  if (!pointer)
    fail(Result::InvalidValue, "a pointer is null");
  return *pointer;
}

inline void checkFlags(uint64_t flags, uint64_t known) {
  if (flags & ~known)
    fail(Result::InvalidValue, "the flags ", Hex{flags}, " are not valid");
}

} // namespace kiln::emulator

#endif // KILN_EMULATOR_DRIVER_CALL_H
