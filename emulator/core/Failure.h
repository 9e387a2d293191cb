//===- Failure.h - Errors on their way to the caller ----------------------===//

#ifndef KILN_EMULATOR_CORE_FAILURE_H
#define KILN_EMULATOR_CORE_FAILURE_H

#include "kiln/Emulator/Driver.h"

#include <sstream>
#include <string>

namespace kiln::emulator {

/// Thrown inside the emulator, and never through a kernel or to a caller.
struct Failure {
  Result result;
  std::string text;
};

/// Prints as an address.
struct Hex {
  uint64_t value;

  friend std::ostream &operator<<(std::ostream &os, Hex hex) {
    return os << "0x" << std::hex << hex.value << std::dec;
  }
};

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream os;
  (os << ... << parts);
  return os.str();
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Result result,
                                                 const Parts &...parts) {
  throw Failure{result, concat(parts...)};
}

} // namespace kiln::emulator

#endif // KILN_EMULATOR_CORE_FAILURE_H
