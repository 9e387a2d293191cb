//===- OccupancyTest.cpp - Finding room for buffers -----------------------===//

#include "Sched/Transforms/Occupancy.h"

#include <gtest/gtest.h>

#include <random>

using kiln::sched::Occupancy;

namespace {
struct Buffer {
  size_t begin, end;
  uint64_t bytes, offset = 0;

  bool meets(const Buffer &other) const {
    return begin < other.end && other.begin < end &&
           offset < other.offset + other.bytes && other.offset < offset + bytes;
  }
};
} // namespace

TEST(Occupancy, FindsTheLowestGap) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the test should repeat.
  std::mt19937 random(1);
  for (size_t moments : {1, 2, 7, 16, 61}) {
    Occupancy occupancy(moments);
    std::vector<Buffer> placed;
    for (int count = 0; count < 100; ++count) {
      size_t begin = random() % moments;
      Buffer buffer = {begin, begin + 1 + random() % (moments - begin),
                       1 + random() % 5};
      while (std::ranges::any_of(
          placed, [&](const Buffer &other) { return buffer.meets(other); }))
        ++buffer.offset;
      ASSERT_EQ(occupancy.takeLowest(buffer.begin, buffer.end, buffer.bytes),
                buffer.offset);
      placed.push_back(buffer);
    }
  }
}

TEST(Occupancy, StacksAnyNumberOfNestedLives) {
  constexpr size_t kCount = 20000;
  Occupancy occupancy(2 * kCount);
  for (size_t i = 0; i < kCount; ++i)
    ASSERT_EQ(occupancy.takeLowest(i, 2 * kCount - i, 3), 3 * i);
  EXPECT_EQ(occupancy.takeLowest(0, 1, 3), 3U);
}

TEST(Occupancy, GoesAboveManyGapsThatAreTooSmall) {
  constexpr uint64_t kCount = 1000;
  Occupancy occupancy(2);
  for (uint64_t i = 0; i < kCount; ++i) {
    occupancy.takeLowest(0, 1, 1);
    occupancy.takeLowest(0, 2, 1);
  }
  EXPECT_EQ(occupancy.takeLowest(1, 2, 2), 2 * kCount);
  EXPECT_EQ(occupancy.takeLowest(1, 2, 1), 0U);
}
