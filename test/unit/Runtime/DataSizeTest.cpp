//===- DataSizeTest.cpp - Tests of tensors whose size depends on data -----===//

#include "Models.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <span>
#include <vector>

using namespace kiln::test;
using testing::ElementsAre;
using testing::HasSubstr;

static int plan(kiln_abi_context *, const int64_t *dims, int64_t *sizes) {
  std::ranges::copy(std::initializer_list<int64_t>{0, dims[0], -1}, sizes);
  return KILN_OK;
}

/// Repeats each element as many times as its value, the last one first.
static int run(kiln_abi_context *context, const int64_t *dims,
               const void *const *inputs, void *const *, void *) {
  std::span x(static_cast<const int64_t *>(inputs[0]), size_t(dims[0]));
  int64_t count = 0;
  for (int64_t value : x)
    count += value;
  void *data = nullptr;
  if (int status = context->services->size_output(context, 0, &count, &data))
    return status;
  int64_t *out = static_cast<int64_t *>(data) + count;
  for (int64_t value : x)
    std::fill_n(out -= value, value, value);
  return KILN_OK;
}

static const int64_t kOpen[] = {-1};
static const char *const kSizes[] = {"n", "count"};
static const kiln_abi_tensor kX = {"x", KILN_INT64,   1, kOpen, kSizes,
                                   0,   KILN_ABI_HOST},
                             kY = {"y", KILN_INT64,   1, kOpen, kSizes + 1,
                                   1,   KILN_ABI_HOST};
static const kiln_abi_tensor *const kTensors[] = {&kX, &kY};
static const kiln_abi_entry kEntry = {
    "run", 1, kSizes, 1, kTensors, 1, kTensors + 1, plan, run, 0};
static const kiln_abi_entry *const kEntries[] = {&kEntry};
static const kiln_model kRepeat = {
    KILN_ABI_MAGIC, KILN_ABI_VERSION, "repeat", "",      1,       kEntries, 0,
    nullptr,        nullptr,          nullptr,  nullptr, nullptr, nullptr};

namespace {
struct DataSize : testing::Test {
  int call(std::span<const int64_t> x, void *output = nullptr) {
    auto n = int64_t(x.size());
    const void *input = x.data();
    return kiln_call(instance.get(), 0, &n, &input, &output);
  }

  std::span<const int64_t> repeat(std::span<const int64_t> x) {
    const void *data = nullptr;
    const int64_t *shape = nullptr;
    EXPECT_EQ(call(x), KILN_OK) << kiln_error();
    EXPECT_EQ(kiln_output(instance.get(), 0, &data, &shape), KILN_OK);
    return {static_cast<const int64_t *>(data), size_t(shape ? *shape : 0)};
  }

  Instance instance = create(kRepeat);
  std::vector<int64_t> x = {1, 0, 2};
};
} // namespace

TEST_F(DataSize, IsKnownOnlyAfterTheCall) {
  int64_t n = 3, size = 0;
  ASSERT_EQ(kiln_output_shape(instance.get(), 0, &n, 0, &size), KILN_OK);
  EXPECT_EQ(size, -1);
  EXPECT_THAT(repeat(x), ElementsAre(2, 2, 1));
  EXPECT_THAT(repeat({}), ElementsAre());
}

TEST_F(DataSize, RefusesTheCallersBuffer) {
  int64_t room[3];
  EXPECT_EQ(call(x, room), KILN_INVALID_ARGUMENT);
  EXPECT_THAT(kiln_error(), HasSubstr("output 'y' depends on data; pass NULL"));
}

TEST_F(DataSize, TakesItsOwnOutputAsInput) {
  EXPECT_THAT(repeat(repeat(x)), ElementsAre(1, 2, 2, 2, 2));
  EXPECT_THAT(repeat(repeat(repeat(x))),
              ElementsAre(2, 2, 2, 2, 2, 2, 2, 2, 1));
}

TEST_F(DataSize, KeepsItsMemory) {
  const int64_t *first = repeat(std::vector<int64_t>{1000}).data();
  EXPECT_EQ(repeat(x).data(), first);
}

TEST_F(DataSize, SurvivesASizeTooLarge) {
  EXPECT_EQ(call(std::vector{INT64_MAX}), KILN_OUT_OF_MEMORY);
  EXPECT_THAT(repeat(x), ElementsAre(2, 2, 1));
}

TEST(Reserve, GivesEachSlotLastingMemory) {
  Instance instance = create();
  auto reserve = [&](int64_t slot, int64_t bytes, int expected = KILN_OK) {
    void *data = nullptr;
    Script script = [&](kiln_abi_context *context) {
      return context->services->reserve(context, slot, bytes, &data);
    };
    EXPECT_EQ(call(instance, script), expected);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % KILN_ABI_ALIGNMENT, 0u);
    return static_cast<char *>(data);
  };
  char *first = reserve(1, 1000);
  first[999] = 7;
  EXPECT_NE(reserve(0, 0), nullptr);
  EXPECT_NE(reserve(40, 5 << 20), first);
  reserve(1, INT64_MAX, KILN_OUT_OF_MEMORY);
  ASSERT_EQ(reserve(1, 10), first);
  EXPECT_EQ(first[999], 7);
}
