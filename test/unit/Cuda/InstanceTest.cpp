//===- InstanceTest.cpp - Tests of instances, their options and variables -===//

#include "Fixture.h"

#include <filesystem>
#include <thread>
#include <unistd.h>

using namespace kiln::emulator;
using namespace kiln::test;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

static void allowDevicePointers(kiln_options *options) {
  kiln_options_set_device_pointers(options, 1);
}

static void stepVariables(Program &p) {
  p.step(0, p.getVariable(Counting), p.getVariable(Counting), 1);
  p.step(1, p.getVariable(Zeros), p.getConstant(1), 0);
  ++p.getVariable(OnHost)[0];
}

TEST_F(Cuda, InstancesShareAModuleAndConstants) {
  Instance first = create(), second = create();
  // Once on each GPU.
  EXPECT_EQ(getReported({"cuModuleLoadDataEx"}), 2);
  const Word *constant = nullptr;
  run(first, [&](Program &p) { constant = p.getConstant(1); });
  first.reset();
  Script script = [&](Program &p) {
    EXPECT_EQ(p.getConstant(1), constant);
    p.move(kCaller, p.y, 1, constant);
  };
  EXPECT_THAT(run(second, script), testing::ElementsAreArray(kConstants[1]));
}

TEST_F(Cuda, InstancesRunSideBySideAndMoveBetweenThreads) {
  Instance instances[] = {create(), create()};
  for (Word round = 0; round < 2; ++round) {
    std::jthread threads[2];
    for (Word i = 0; i < 2; ++i)
      threads[i] = std::jthread([&, i] {
        for (Word first = 0; first < 50; ++first) {
          Words x = count(kWidth, first);
          EXPECT_EQ(run(instances[i], makeChain({i, round}), x),
                    stepped(stepped(x, i), round));
        }
      });
  }
  std::jthread([&] { instances[0].reset(); }).join();
}

TEST_F(Cuda, StartsAtTheChosenGPUAndWraps) {
  configure("GPUS", "3");
  instance = create([](kiln_options *o) { kiln_options_set_gpu(o, 2); });
  run(instance, makeChain({1, 2}));
  run(instance, stepVariables);
  EXPECT_THAT(kilnEmulatorReport(), HasSubstr("\"launches\": [1, 0, 3]"));
}

TEST_F(Cuda, VariablesStartAsTheModelSays) {
  instance = create();
  EXPECT_EQ(read(instance, Counting), count(kWidth));
  EXPECT_THAT(read(instance, Zeros), Each(0));
  EXPECT_THAT(read(instance, Pairs), ElementsAre(1, 2, 1, 2, 1, 2, 1, 2));
  EXPECT_THAT(read(instance, OnHost), Each(7));
}

TEST_F(Cuda, ACheckpointCarriesVariablesOnEveryDevice) {
  auto path = std::filesystem::temp_directory_path() /
              ("kiln-cuda-" + std::to_string(getpid()));
  instance = create();
  Words x = count(kWidth, 50);
  ASSERT_EQ(kiln_write_variable(instance.get(), "counting", KILN_UINT32, &x[0],
                                kWidth),
            KILN_OK);
  run(instance, stepVariables);
  EXPECT_EQ(read(instance, Counting), stepped(x, 1));

  Instance whole = create(), weights = create();
  ASSERT_EQ(kiln_save(instance.get(), path.c_str()), KILN_OK);
  ASSERT_EQ(kiln_load(whole.get(), path.c_str()), KILN_OK);
  for (Variable variable : {Counting, Zeros, Pairs, OnHost})
    EXPECT_EQ(read(whole, variable), read(instance, variable));
  ASSERT_EQ(kiln_save_weights(instance.get(), path.c_str()), KILN_OK);
  ASSERT_EQ(kiln_load(weights.get(), path.c_str()), KILN_OK);
  EXPECT_EQ(read(weights, Counting), stepped(x, 1));
  EXPECT_THAT(read(weights, Zeros), Each(0));
  std::filesystem::remove(path);
}

namespace {
/// A program with CUDA code of its own.
class Caller : public Cuda {
protected:
  void useGPU(int ordinal) {
    device = ordinal;
    ASSERT_EQ(cuInit(0), Result::Success);
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, device), Result::Success);
    ASSERT_EQ(cuCtxPushCurrent_v2(context), Result::Success);
    ASSERT_EQ(cuStreamCreate(&stream, kStreamNonBlocking), Result::Success);
    ASSERT_EQ(cuMemAlloc_v2(&memory, 4 * kBytes), Result::Success);
  }

  void TearDown() override {
    instance.reset();
    cuMemFree_v2(memory);
    cuStreamDestroy_v2(stream);
    ContextHandle popped{};
    cuCtxPopCurrent_v2(&popped);
    EXPECT_EQ(popped, context);
    cuCtxGetCurrent(&popped);
    EXPECT_EQ(popped, ContextHandle{});
    cuDevicePrimaryCtxRelease_v2(device);
  }

  Options onStream() const {
    return [this](kiln_options *options) {
      allowDevicePointers(options);
      kiln_options_set_stream(options, reinterpret_cast<void *>(stream));
    };
  }

  void *getRow(int row) const {
    return reinterpret_cast<void *>(memory + row * kBytes);
  }

  void put(int row, const Words &words) const {
    cuMemcpyHtoDAsync_v2(memory + row * kBytes, words.data(), kBytes, stream);
    cuStreamSynchronize(stream);
  }

  Words get(int row) const {
    Words words(kWidth);
    cuMemcpyDtoHAsync_v2(words.data(), memory + row * kBytes, kBytes, stream);
    cuStreamSynchronize(stream);
    return words;
  }

  static constexpr int64_t kBytes = 4 * kWidth;
  int device = 0;
  ContextHandle context{};
  StreamHandle stream{};
  Address memory = 0;
};
} // namespace

TEST_F(Caller, KeepsItsOwnContext) {
  useGPU(1);
  auto getCurrent = [] {
    ContextHandle current{};
    cuCtxGetCurrent(&current);
    return current;
  };
  instance = create();
  EXPECT_EQ(getCurrent(), context);
  run(instance, stepVariables);
  EXPECT_EQ(getCurrent(), context);
  read(instance, Counting);
  EXPECT_EQ(getCurrent(), context);
}

TEST_F(Caller, OnlyEnqueuesOnItsStream) {
  useGPU(0);
  instance = create(onStream());
  Words expected = count(kWidth, 5);
  put(3, expected);
  int64_t waits = getReported({"cuStreamSynchronize"});
  cuMemcpyDtoDAsync_v2(memory, memory + 3 * kBytes, kBytes, stream);
  for (int row = 0; row < 3; ++row) {
    ASSERT_EQ(call(instance, makeChain({1, 2}), getRow(row), getRow(row + 1)),
              KILN_OK);
    expected = stepped(stepped(expected, 1), 2);
  }
  EXPECT_EQ(getReported({"cuStreamSynchronize"}), waits);
  EXPECT_EQ(getReported({"cuGraphLaunch"}), 2);
  EXPECT_EQ(get(3), expected);
}

TEST_F(Caller, ReadsAndDestroysAfterEnqueuedWork) {
  useGPU(0);
  instance = create(onStream());
  run(instance, stepVariables);
  EXPECT_EQ(read(instance, Counting), stepped(count(kWidth), 1));
  EXPECT_EQ(read(instance, Zeros)[7], 3 * kConstants[1][7]);
  ASSERT_EQ(call(instance, makeChain({2}), nullptr, getRow(0)), KILN_OK);
  instance.reset();
  EXPECT_EQ(get(0), stepped(count(kWidth), 2));
}

TEST_F(Caller, MixesHostAndDevicePointers) {
  useGPU(0);
  Script script = [](Program &p) {
    Word *data = p.reserve(1, 0, kWidth);
    p.move(1, data, kCaller, p.x);
    p.step(1, data, data, 1);
    p.move(kCaller, p.y, 1, data);
    std::reverse_copy(p.hostX, p.hostX + kWidth, p.hostY);
  };
  for (const Options &options : {Options(allowDevicePointers), onStream()}) {
    instance = create(options);
    for (Word onDevice = 0; onDevice < 16; ++onDevice) {
      Words rows[4];
      void *pointers[4];
      auto isOnDevice = [&](int row) { return onDevice >> row & 1; };
      for (int row = 0; row < 4; ++row) {
        put(row, rows[row] = count(kWidth, 10 * onDevice + row));
        pointers[row] = isOnDevice(row) ? getRow(row) : rows[row].data();
      }
      ASSERT_EQ(call(instance, script, pointers[0], pointers[1], pointers[2],
                     pointers[3]),
                KILN_OK)
          << kiln_error();
      EXPECT_EQ(isOnDevice(1) ? get(1) : rows[1], stepped(rows[0], 1));
      EXPECT_EQ(isOnDevice(3) ? get(3) : rows[3],
                Words(rows[2].rbegin(), rows[2].rend()));
    }
  }
}

TEST_F(Caller, KeptOutputsAreOnTheHostAndServeAsInputs) {
  useGPU(0);
  instance = create(onStream());
  Words expected = count(kWidth);
  put(0, expected);
  const void *x = getRow(0);
  for (int i = 0; i < 3; ++i) {
    ASSERT_EQ(call(instance, makeChain({1}), x), KILN_OK);
    ASSERT_EQ(kiln_output(instance.get(), 0, &x, nullptr), KILN_OK);
    const auto *kept = static_cast<const Word *>(x);
    EXPECT_EQ(Words(kept, kept + kWidth), expected = stepped(expected, 1));
  }
}

TEST_F(Caller, WithoutAStreamFollowsTheDefaultOne) {
  useGPU(0);
  instance = create(allowDevicePointers);
  run(instance, makeChain({1}));
  cuMemsetD32Async(memory, 5, kWidth, StreamHandle::Default);
  ASSERT_EQ(call(instance, makeChain({1}), getRow(0), getRow(1)), KILN_OK);
  EXPECT_THAT(get(1), Each(16));
}

TEST_F(Caller, CannotGiveAStreamOfAnotherGPU) {
  useGPU(1);
  EXPECT_EQ(tryCreate(instance, onStream()), KILN_INVALID_ARGUMENT);
  EXPECT_THAT(kiln_error(), HasSubstr("kiln_options_set_gpu"));
}

TEST_F(Caller, CannotCaptureACall) {
  useGPU(0);
  instance = create(onStream());
  ASSERT_EQ(cuStreamBeginCapture_v2(stream, CaptureMode::Global),
            Result::Success);
  EXPECT_EQ(call(instance, makeChain({1})), KILN_INVALID_ARGUMENT);
  EXPECT_THAT(kiln_error(), HasSubstr("end the capture"));
  GraphHandle graph{};
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), Result::Success);
  cuGraphDestroy(graph);
}
