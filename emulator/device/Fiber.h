//===- Fiber.h - Stacks for the threads of a block ------------------------===//

#ifndef KILN_EMULATOR_DEVICE_FIBER_H
#define KILN_EMULATOR_DEVICE_FIBER_H

#include <cstddef>
#include <vector>

namespace kiln::emulator {

/// Saves what a callee must on the current stack, stores its top in `*from`,
/// and resumes the stack whose top is `to`.
extern "C" [[gnu::visibility("hidden")]] void kilnSwitchStacks(void **from,
                                                               void *to);

class Stacks {
public:
  static constexpr size_t kBytes = 256 << 10;

  Stacks() = default;
  Stacks(const Stacks &) = delete;
  ~Stacks();

  /// Returns the end of a stack, which has about `kBytes` below it.
  char *take();
  void giveBack(char *stack) { unused.push_back(stack); }
  void giveAllBack() { unused = all; }

  /// Returns a top that, when resumed, calls `entry`, which must not return.
  static void *prepare(char *stack, void (*entry)(void *), void *argument);

private:
  std::vector<char *> all, unused;
  std::vector<void *> mappings;
};

} // namespace kiln::emulator

#endif // KILN_EMULATOR_DEVICE_FIBER_H
