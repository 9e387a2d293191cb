//===- CreateTest.cpp - Tests of listing and creating models --------------===//

#include "Models.h"

extern "C" {
#include "cpu/machine.h"
}

#include <gmock/gmock.h>

#include <climits>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sched.h>
#include <string>

using namespace kiln::test;
using testing::HasSubstr;

/// Returns the status of making an instance of `model`.
static int tryCreate(const kiln_model *model) {
  kiln_instance *instance = nullptr;
  int status = kiln_create(model, nullptr, &instance);
  EXPECT_EQ(instance != nullptr, status == KILN_OK);
  kiln_destroy(instance);
  return status;
}

TEST(Listing, DescribesEntriesAndTensors) {
  EXPECT_STREQ(kiln_model_name(&kModel), "sample");
  EXPECT_EQ(kiln_entry_count(&kModel), 3);
  EXPECT_STREQ(kiln_entry_name(&kModel, Outer), "outer");
  EXPECT_EQ(kiln_find_entry(&kModel, "script"), RunScript);
  EXPECT_EQ(kiln_dim_count(&kModel, Outer), 2);
  EXPECT_STREQ(kiln_dim_name(&kModel, Outer, 1), "b");
  EXPECT_EQ(kiln_input_count(&kModel, Reverse), 1);
  EXPECT_EQ(kiln_output_count(&kModel, Reverse), 2);

  const kiln_tensor_info *x = kiln_input_info(&kModel, Reverse, 0);
  EXPECT_STREQ(kiln_tensor_name(x), "x");
  EXPECT_EQ(kiln_tensor_rank(x), 2);
  EXPECT_EQ(kiln_tensor_size(x, 0), -1);
  EXPECT_EQ(kiln_tensor_size(x, 1), 2);
  EXPECT_STREQ(kiln_tensor_size_text(x, 0), "rows");

  kiln_type type = kiln_tensor_type(kiln_output_info(&kModel, Reverse, 1));
  EXPECT_STREQ(kiln_type_name(type), "int64");
  EXPECT_EQ(kiln_type_size(type), 8);
}

TEST(Listing, SurvivesBadArguments) {
  EXPECT_EQ(kiln_entry_count(nullptr), -1);
  EXPECT_EQ(kiln_dim_count(&kModel, -1), -1);
  EXPECT_EQ(kiln_dim_name(&kModel, Reverse, 1), nullptr);
  EXPECT_EQ(kiln_input_info(&kModel, Reverse, 1), nullptr);
  EXPECT_STREQ(kiln_error(), "there is no input 1; the count is 1");
  EXPECT_EQ(kiln_find_entry(&kModel, "train"), -1);
  EXPECT_STREQ(kiln_error(), "model 'sample' has no entry 'train'");
  EXPECT_EQ(kiln_tensor_type(nullptr), KILN_NO_TYPE);
  EXPECT_EQ(kiln_type_size(KILN_NO_TYPE), -1);
}

TEST(Create, RefusesWhatIsNotAModel) {
  EXPECT_EQ(tryCreate(nullptr), KILN_INVALID_ARGUMENT);
  kiln_model model = kModel;
  model.magic = 0;
  EXPECT_EQ(tryCreate(&model), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(kiln_create(&kModel, nullptr, nullptr), KILN_INVALID_ARGUMENT);
}

TEST(Create, RefusesANewerObject) {
  kiln_model model = kModel;
  ++model.abi_version;
  EXPECT_EQ(tryCreate(&model), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(), HasSubstr("link the runtime"));
}

TEST(Create, RefusesAnUnknownFeature) {
  kiln_model model = kModel;
  for (const char *name : {"warp9", "sse", "neon2"}) {
    model.cpu_features = name;
    EXPECT_EQ(tryCreate(&model), KILN_UNSUPPORTED);
    EXPECT_THAT(kiln_error(), HasSubstr(name));
  }
}

#if defined(__x86_64__)
TEST(Create, AgreesWithTheCompilerOnFeatures) {
#define FEATURE(name) {name, __builtin_cpu_supports(name)}
  std::map<std::string, bool> features = {
      FEATURE("sse3"),     FEATURE("ssse3"),    FEATURE("sse4.1"),
      FEATURE("sse4.2"),   FEATURE("popcnt"),   FEATURE("avx"),
      FEATURE("avx2"),     FEATURE("fma"),      FEATURE("bmi"),
      FEATURE("bmi2"),     FEATURE("avx512f"),  FEATURE("avx512vl"),
      FEATURE("avx512bw"), FEATURE("avx512dq"), {"neon", false}};
#undef FEATURE
  for (auto &[name, isPresent] : features) {
    std::string list = "sse3," + name;
    kiln_model model = kModel;
    model.cpu_features = list.c_str();
    EXPECT_EQ(tryCreate(&model), isPresent ? KILN_OK : KILN_UNSUPPORTED)
        << name;
  }
}
#endif

static kiln_model makeVariant(const char *cpu, const char *features,
                              const kiln_model *next) {
  kiln_model model = kModel;
  model.cpu_variant = cpu;
  model.cpu_features = features;
  model.next_variant = next;
  return model;
}

TEST(Variants, TheLastThatCanRunIsChosen) {
  kiln_model future = makeVariant("future", "warp9", nullptr);
  kiln_model recent = makeVariant("recent", "", &future);
  kiln_model odd = makeVariant("odd", "warp8", &recent);
  EXPECT_STREQ(kiln_cpu_variant(create(odd).get()), "recent");
  odd.next_variant = &future;
  EXPECT_EQ(tryCreate(&odd), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(), HasSubstr("warp8"));
  EXPECT_EQ(kiln_cpu_variant(nullptr), nullptr);
}

TEST(Variants, OneCanBeAskedFor) {
  kiln_model future = makeVariant("future", "warp9", nullptr);
  kiln_model recent = makeVariant("recent", "", &future);
  kiln_model old = makeVariant("old", "", &recent);
  setenv("KILN_CPU_VARIANT", "old", 1);
  EXPECT_STREQ(kiln_cpu_variant(create(old).get()), "old");
  setenv("KILN_CPU_VARIANT", "future", 1);
  EXPECT_EQ(tryCreate(&old), KILN_UNSUPPORTED);
  setenv("KILN_CPU_VARIANT", "other", 1);
  EXPECT_EQ(tryCreate(&old), KILN_INVALID_ARGUMENT);
  EXPECT_THAT(kiln_error(), HasSubstr("one of old, recent, future"));
  EXPECT_STREQ(kiln_cpu_variant(create().get()), "");

  kiln_options *options = nullptr;
  kiln_instance *instance = nullptr;
  ASSERT_EQ(kiln_options_create(&options), KILN_OK);
  EXPECT_EQ(kiln_options_set_cpu_variant(options, "old"), KILN_OK);
  EXPECT_EQ(kiln_options_set_cpu_variant(options, std::string(64, 'x').c_str()),
            KILN_INVALID_ARGUMENT);
  EXPECT_EQ(kiln_create(&old, options, &instance), KILN_OK);
  EXPECT_STREQ(kiln_cpu_variant(instance), "old");
  kiln_destroy(instance);
  kiln_options_destroy(options);
  unsetenv("KILN_CPU_VARIANT");
}

TEST(Threads, OptionsOverrideTheEnvironment) {
  setenv("KILN_THREADS", "7", 1);
  EXPECT_EQ(kiln_thread_count(create().get()), 7);
  EXPECT_EQ(kiln_thread_count(create(3).get()), 3);
  for (const char *bad : {"many", "-1", "2x", "99999999999999999999"}) {
    setenv("KILN_THREADS", bad, 1);
    EXPECT_EQ(tryCreate(&kModel), KILN_INVALID_ARGUMENT);
    EXPECT_THAT(kiln_error(), HasSubstr("KILN_THREADS"));
  }
  unsetenv("KILN_THREADS");
}

TEST(Threads, DefaultFollowsAffinity) {
  unsetenv("KILN_THREADS");
  cpu_set_t all, one;
  ASSERT_EQ(sched_getaffinity(0, sizeof all, &all), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(kiln_thread_count(create().get()), 1);
  ASSERT_EQ(sched_setaffinity(0, sizeof all, &all), 0);
}

/// Reads the quota from a made-up tree of files, one of them "membership".
static int readQuota(const std::map<std::string, std::string> &files) {
  std::string folder = testing::TempDir() + "kiln-cgroup-XXXXXX";
  std::filesystem::path root = mkdtemp(folder.data());
  for (const auto &[name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  int quota = kiln_read_cpu_quota((root / "membership").c_str(), root.c_str());
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Quota, TakesTheTightestAncestorRoundedUp) {
  EXPECT_EQ(readQuota({{"membership", "0::/a/b"},
                       {"a/b/cpu.max", "max 100000"},
                       {"a/cpu.max", "250000 100000"},
                       {"cpu.max", "800000 100000"}}),
            3);
}

TEST(Quota, ReadsVersionOneInAContainer) {
  EXPECT_EQ(readQuota({{"membership", "3:cpuset:/\n2:cpu,cpuacct:/docker/1f"},
                       {"cpu,cpuacct/cpu.cfs_quota_us", "50000"},
                       {"cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
            1);
}

TEST(Quota, MayBeAbsent) {
  EXPECT_EQ(readQuota({}), INT_MAX);
  EXPECT_EQ(readQuota({{"membership", "1:cpu:/"},
                       {"cpu/cpu.cfs_quota_us", "-1"},
                       {"cpu/cpu.cfs_period_us", "100000"}}),
            INT_MAX);
}
