//===- FailureTest.cpp - Tests of missing, small and failing GPUs ---------===//

#include "Fixture.h"

#include "cuda/driver.h"

#include <cstdlib>
#include <set>

using namespace kiln::test;
using testing::AllOf;
using testing::HasSubstr;

TEST_F(Cuda, ReportsAMissingDriver) {
  gpu.driver = "./no-such-driver.so";
  EXPECT_EQ(tryCreate(instance), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(), AllOf(HasSubstr("no-such-driver.so"),
                                  HasSubstr("install NVIDIA's driver")));
  setenv("KILN_CUDA_DRIVER", "libm.so.6", 1);
  EXPECT_EQ(tryCreate(instance), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(),
              HasSubstr("'libm.so.6' is only a stub, or another"));
  setenv("KILN_CUDA_DRIVER", KILN_EMULATOR, 1);
  EXPECT_EQ(tryCreate(instance), KILN_OK);
}

TEST_F(Cuda, ReportsAMissingDevice) {
  configure("GPUS", "0");
  EXPECT_EQ(tryCreate(instance), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(), HasSubstr("finds no device"));

  configure("GPUS", "1");
  EXPECT_EQ(
      tryCreate(instance, [](kiln_options *o) { kiln_options_set_gpu(o, 1); }),
      KILN_INVALID_ARGUMENT);
  EXPECT_STREQ(kiln_error(), "there is no GPU 1; the CUDA driver finds 1");
  gpu.is_strict = 1;
  EXPECT_EQ(tryCreate(instance), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(),
              HasSubstr("needs 2 GPUs, but the CUDA driver finds 1"));
}

TEST_F(Cuda, ReportsAnOldDriver) {
  configure("DRIVER_VERSION", "10020");
  EXPECT_EQ(tryCreate(instance), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(),
              HasSubstr("CUDA 11.0 or later, but this one is for CUDA 10.2"));
  configure("DRIVER_VERSION", "11000");
  EXPECT_EQ(tryCreate(instance), KILN_OK);
}

TEST_F(Cuda, ReportsAnOldChip) {
  configure("CAPABILITY", "75");
  EXPECT_EQ(tryCreate(instance), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(), AllOf(HasSubstr("capability 8.0 or later"),
                                  HasSubstr("has 7.5")));
}

TEST_F(Cuda, AsksForSharedMemoryUpToTheChipsLimit) {
  configure("CAPABILITY", "86");
  kernel.shared_bytes = (99 << 10) + 1;
  EXPECT_EQ(tryCreate(instance), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(), HasSubstr("--gpu sm_86"));
  --kernel.shared_bytes;
  instance = create();
  EXPECT_EQ(run(instance, makeChain({1})), stepped(count(kWidth), 1));
}

TEST_F(Cuda, PassesOnWhatTheDriversCompilerSays) {
  gpu.image = ".version 7.0 and more that is not an image";
  EXPECT_EQ(tryCreate(instance), KILN_DEVICE_ERROR);
  EXPECT_THAT(kiln_error(),
              AllOf(HasSubstr("rejects the kernels"), HasSubstr("--emulate")));
}

TEST_F(Cuda, ReportsExhaustedMemoryAndGoesOn) {
  configure("MEMORY", "16");
  EXPECT_EQ(tryCreate(instance), KILN_OUT_OF_MEMORY);
  EXPECT_THAT(kiln_error(), HasSubstr("GPU 0: cannot allocate 256 bytes"));
  expectNothingLive();

  configure("MEMORY", "1000000");
  instance = create();
  auto reserve = [&](int64_t words) {
    return call(instance, [&](Program &p) { p.reserve(1, 0, words); });
  };
  EXPECT_EQ(reserve(150'000), KILN_OK);
  // This fits only without the old block, and without room to spare.
  EXPECT_EQ(reserve(200'000), KILN_OK);
  EXPECT_EQ(reserve(300'000), KILN_OUT_OF_MEMORY);
  EXPECT_THAT(kiln_error(), HasSubstr("GPU 1: cannot allocate 1200000 bytes"));
  EXPECT_EQ(reserve(INT64_MAX / 4), KILN_OUT_OF_MEMORY);
  EXPECT_EQ(run(instance, makeChain({1})), stepped(count(kWidth), 1));
}

TEST_F(Cuda, TakesNoBlocksAndRefusesTooMany) {
  instance = create();
  auto launch = [&](int64_t blocks) {
    return call(instance, [&](Program &p) {
      const int64_t arguments[3] = {};
      p.context->services->launch(p.context, 0, 0, blocks, arguments, 3);
    });
  };
  EXPECT_EQ(launch(0), KILN_OK);
  EXPECT_EQ(launch((int64_t(1) << 32) + 1), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(), HasSubstr("kernel 'step' needs 4294967297 blocks"));
}

TEST_F(Cuda, ReportsAKernelThatCrashes) {
  instance = create();
  Script script = [](Program &p) {
    p.step(0, p.reserve(0, 0, kWidth - 1), p.getConstant(0), 0);
  };
  EXPECT_EQ(call(instance, script), KILN_DEVICE_ERROR);
  EXPECT_THAT(kiln_error(), AllOf(HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"),
                                  HasSubstr("restart")));
  EXPECT_EQ(call(instance, makeChain({1})), KILN_DEVICE_ERROR);
}

TEST_F(Cuda, AModelForTheCPUTakesNoDevicePointers) {
  model.gpu = nullptr;
  auto options = [](kiln_options *o) {
    kiln_options_set_device_pointers(o, 1);
  };
  EXPECT_EQ(tryCreate(instance, options), KILN_INVALID_ARGUMENT);
  EXPECT_THAT(kiln_error(), HasSubstr("--target cuda"));
  instance = create([](kiln_options *o) { kiln_options_set_gpu(o, 5); });
  EXPECT_EQ(getReported({"cuInit"}), 0);
}

/// Uses every kind of transfer and command.
static void useEverything(Program &p) {
  Word *first = p.reserve(0, 0, 2 * kLarge), *second = p.reserve(1, 0, kLarge);
  p.move(0, first, kCaller, p.x, kLarge);
  p.move(0, first, kHost, p.hostX);
  p.step(0, first, first, 1);
  p.copy(0, first + kLarge, first, kLarge);
  p.move(1, second, 0, first + kLarge, kLarge);
  p.step(1, second, second, 2);
  p.move(kHost, p.hostY, 1, second);
  p.move(kCaller, p.y, 1, second, kLarge);
}

TEST_F(Cuda, SurvivesTheFailureOfEachCallToTheDriver) {
  // Nothing can make up for these, which give things back.
  const std::set<std::string> releases = {"cuDevicePrimaryCtxRelease_v2",
                                          "cuCtxPopCurrent_v2",
                                          "cuModuleUnload",
                                          "cuMemFree_v2",
                                          "cuMemFreeHost",
                                          "cuStreamDestroy_v2",
                                          "cuEventDestroy_v2",
                                          "cuGraphDestroy",
                                          "cuGraphExecDestroy"};
  const Words x = count(kLarge), expected = stepped(stepped(x, 1), 2);
  int failures = 0;
  // With one failure, the next attempt must succeed.
  auto attempt = [&](const std::function<int()> &action) {
    if (action() == KILN_OK)
      return;
    ++failures;
    EXPECT_THAT(kiln_error(), testing::ContainsRegex("CUDA driver|GPU"));
    EXPECT_EQ(action(), KILN_OK) << kiln_error();
  };
  auto work = [&] {
    attempt([&] {
      return tryCreate(instance, [](kiln_options *options) {
        kiln_options_set_device_pointers(options, 1);
      });
    });
    for (int i = 0; i < 3; ++i) {
      Words y(kLarge);
      attempt([&] { return call(instance, useEverything, &x[0], &y[0]); });
      EXPECT_TRUE(y == expected);
    }
    Words pairs(kWidth);
    attempt([&] {
      return kiln_read_variable(instance.get(), "pairs", KILN_UINT32, &pairs[0],
                                kWidth);
    });
    EXPECT_EQ(pairs[7], 2U);
  };

#define NAME(name, symbol, parameters) #symbol,
  std::vector<std::pair<std::string, int64_t>> counts;
  work();
  for (std::string symbol : {KILN_CU_FUNCTIONS(NAME)})
    if (!releases.contains(symbol))
      counts.emplace_back(symbol, getReported({symbol}));
#undef NAME
  instance.reset();
  for (const auto &[symbol, total] : counts) {
    for (int64_t i = 1; i <= total; ++i) {
      std::string failing = symbol + ":" + std::to_string(i);
      SCOPED_TRACE(failing);
      configure("FAIL", failing);
      work();
      instance.reset();
      expectNothingLive();
    }
  }
  EXPECT_GT(failures, 100);
}
