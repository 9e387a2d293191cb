//===- GuardedBlock.h - Memory between guard pages ------------------------===//

#ifndef KILN_TEST_RANDOM_GUARDEDBLOCK_H
#define KILN_TEST_RANDOM_GUARDEDBLOCK_H

#include <cstddef>
#include <cstdint>

namespace kiln::check {

/// The end of a block that touches its guard page.
enum class Side : uint8_t { End, Start };

/// Starts full of rubbish, which differs by `Side`. The rest of its pages keep
/// that, so a write past the other end is found too.
class GuardedBlock {
public:
  GuardedBlock(size_t bytes, Side side);
  GuardedBlock(const GuardedBlock &) = delete;
  GuardedBlock &operator=(const GuardedBlock &) = delete;
  ~GuardedBlock();

  char *getData() const { return data; }
  size_t getSize() const { return size; }
  bool areMarginsIntact() const;

private:
  char *pages, *data;
  size_t size, capacity;
  char rubbish;
};

} // namespace kiln::check

#endif // KILN_TEST_RANDOM_GUARDEDBLOCK_H
