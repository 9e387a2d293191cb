//===- wrap.h - Standing in for a function of the system ------------------===//

#ifndef KILN_TEST_E2E_PROGRAMS_WRAP_H
#define KILN_TEST_E2E_PROGRAMS_WRAP_H

/// Starts the function that the linker's --wrap=NAME calls in place of NAME.
#define WRAP(result, name, ...)                                                \
  result __real_##name(__VA_ARGS__);                                           \
  result __wrap_##name(__VA_ARGS__)

#endif // KILN_TEST_E2E_PROGRAMS_WRAP_H
