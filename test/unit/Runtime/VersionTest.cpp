//===- VersionTest.cpp - Objects of earlier versions still run ------------===//

#include "Models.h"

#include <gmock/gmock.h>

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

using namespace kiln::test;

/// Copies the first `bytes` of `record` to just before a page that cannot be
/// read. The memory stays for the rest of the process.
template <typename T>
static const T *cutShort(const T &record, size_t bytes) {
  size_t page = sysconf(_SC_PAGESIZE);
  auto *pages =
      static_cast<char *>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT_EQ(mprotect(pages + page, page, PROT_NONE), 0);
  return static_cast<T *>(std::memcpy(pages + page - bytes, &record, bytes));
}

TEST(Version1, IsNotReadPastItsEnd) {
  // The sizes of these records in version 1.
  constexpr size_t tensorBytes = 48, modelBytes = 64;
  kiln_abi_entry entry = *kModel.entries[Reverse];
  const kiln_abi_tensor *tensors[] = {cutShort(*entry.inputs[0], tensorBytes),
                                      cutShort(*entry.outputs[0], tensorBytes),
                                      cutShort(*entry.outputs[1], tensorBytes)};
  entry.inputs = tensors;
  entry.outputs = tensors + 1;
  const int64_t first = 7;
  kiln_abi_variable variable = {tensors[2], &first, sizeof(first), 0};
  const kiln_abi_entry *entries[] = {&entry};
  const kiln_abi_variable *variables[] = {&variable};
  kiln_model model = {KILN_ABI_MAGIC, 1,       "old",     "",      1,
                      entries,        1,       variables, nullptr, nullptr,
                      nullptr,        nullptr, nullptr};
  Instance instance = create(*cutShort(model, modelBytes));

  float x[] = {1, 2}, y[2] = {};
  int64_t rows = 1, value = 0;
  const void *inputs[] = {x};
  void *outputs[] = {y, nullptr};
  ASSERT_EQ(kiln_call(instance.get(), 0, &rows, inputs, outputs), KILN_OK);
  EXPECT_THAT(y, testing::ElementsAre(2, 1));

  std::string path =
      testing::TempDir() + "kiln-old-" + std::to_string(getpid());
  ASSERT_EQ(kiln_save(instance.get(), path.c_str()), KILN_OK);
  ASSERT_EQ(kiln_write_variable(instance.get(), "count", KILN_INT64, &rows, 1),
            KILN_OK);
  ASSERT_EQ(kiln_load(instance.get(), path.c_str()), KILN_OK);
  ASSERT_EQ(kiln_read_variable(instance.get(), "count", KILN_INT64, &value, 1),
            KILN_OK);
  EXPECT_EQ(value, first);
  unlink(path.c_str());
}

TEST(Version2, HasNoVariants) {
  constexpr size_t modelBytes = 80;
  kiln_model model = kModel;
  model.abi_version = 2;
  EXPECT_STREQ(kiln_cpu_variant(create(*cutShort(model, modelBytes)).get()),
               "");
}

TEST(Version1, FindsItsServicesWhereTheyWere) {
  EXPECT_EQ(offsetof(kiln_abi_context, variables), 8U);
  EXPECT_EQ(offsetof(kiln_abi_services, call), 8U);
  EXPECT_EQ(offsetof(kiln_abi_services, parallel_for), 16U);
  EXPECT_EQ(offsetof(kiln_abi_services, fail), 24U);
  EXPECT_EQ(offsetof(kiln_abi_services, reserve), 32U);
  EXPECT_EQ(offsetof(kiln_abi_services, size_output), 40U);
}
