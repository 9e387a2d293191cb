//===- TransferTest.cpp - Tests of copies, and their order among kernels --===//

#include "Fixture.h"

#include <optional>
#include <random>
#include <utility>

using namespace kiln::test;

TEST_F(Cuda, CarriesAnySizeThroughBothGPUs) {
  instance = create();
  // Nothing, both sides of the small limit, and more than a turn of the ring.
  for (int64_t size : {0, 1, 16384, 16385, 1'400'003, 5}) {
    Script script = [&](Program &p) {
      Word *first = p.reserve(0, 0, size), *second = p.reserve(1, 0, size);
      p.move(0, first, kCaller, p.x, size);
      p.move(1, second, 0, first, size);
      p.move(kCaller, p.y, 1, second, size);
    };
    EXPECT_TRUE(run(instance, script, count(size, size)) == count(size, size))
        << size;
  }
}

namespace {
/// Makes random requests that keep the rules of abi.h, and works out in plain
/// order what they should give. Buffer `i` is on device `i % 3 - 1`.
class RandomProgram {
public:
  RandomProgram(Program &p, unsigned seed) : p(p), random(seed) {
    for (int i = 0; i < kBuffers; ++i) {
      expected[i] = hosted[i] = count(kLarge, i * kLarge + seed);
      data[i] = hosted[i].data();
      if (getDevice(i) != kHost) {
        data[i] = p.reserve(getDevice(i), i, kLarge);
        p.move(getDevice(i), data[i], kHost, hosted[i].data(), kLarge);
      }
    }
  }

  void request() {
    int target = random() % kBuffers, source = random() % kBuffers;
    int channel = random() % kChannels;
    int64_t size = random() % 2 ? kLarge : kWidth;
    if (random() % 4 == 0)
      return close(channel);
    if (!isFree(target, source) || target == source)
      return;
    int64_t device = getDevice(target);
    if (device != getDevice(source)) {
      close(channel);
      p.send(channel, device, data[target], getDevice(source), data[source],
             size);
      open[channel] = {target, source};
    } else if (device == kHost) {
      std::copy_n(data[source], size, data[target]);
    } else if (size == kLarge) {
      p.copy(device, data[target], data[source], size);
    } else {
      p.step(device, data[target], data[source], channel);
      std::copy_n(stepped(expected[source], channel).begin(), size,
                  expected[target].begin());
      return;
    }
    std::copy_n(expected[source].begin(), size, expected[target].begin());
  }

  void finish() {
    for (int channel = 0; channel < kChannels; ++channel)
      close(channel);
    for (int i = 0; i < kBuffers; ++i) {
      if (getDevice(i) != kHost)
        p.move(kHost, hosted[i].data(), getDevice(i), data[i], kLarge);
      EXPECT_TRUE(hosted[i] == expected[i]) << "buffer " << i;
    }
  }

private:
  static constexpr int kBuffers = 9, kChannels = 4;
  static int64_t getDevice(int buffer) { return buffer % 3 - 1; }

  bool isFree(int target, int source) const {
    for (const auto &ends : open)
      if (ends && (ends->first == target || ends->first == source ||
                   ends->second == target))
        return false;
    return true;
  }

  void close(int channel) {
    if (std::exchange(open[channel], std::nullopt))
      p.recv(channel);
  }

  Program &p;
  std::mt19937 random;
  Words expected[kBuffers], hosted[kBuffers];
  Word *data[kBuffers] = {};
  /// The target and source of each channel.
  std::optional<std::pair<int, int>> open[kChannels];
};
} // namespace

TEST_F(Cuda, KeepsTheOrderOfRandomPrograms) {
  // With one GPU, the model's two are folded. Without pinned memory, as in the
  // last case, copies go straight to and from the host's.
  for (auto [name, value] : {std::pair("GPUS", "1"),
                             {"GPUS", "2"},
                             {"PEER_ACCESS", "0"},
                             {"FAIL", "cuMemHostAlloc:1"}}) {
    configure(name, value);
    Instance own = create();
    for (unsigned seed = 0; seed < 30; ++seed) {
      SCOPED_TRACE(std::string(name) + value + " " + std::to_string(seed));
      run(own, [&](Program &p) {
        RandomProgram program(p, seed / 3);
        for (int i = 0; i < 120; ++i)
          program.request();
        program.finish();
      });
    }
  }
}

TEST_F(Cuda, DownloadsWithoutPinnedMemory) {
  configure("FAIL", "cuMemHostAlloc:2");
  instance = create();
  EXPECT_EQ(run(instance, makeChain({5})), stepped(count(kWidth), 5));
  EXPECT_EQ(getReported({"cuMemHostAlloc"}), 2);
}

TEST_F(Cuda, DoesNotOverrunStagingInALongLoop) {
  constexpr int64_t trips = 6000;
  instance = create();
  Script script = [&](Program &p) {
    Word *rows = p.reserve(0, 0, trips), value = 0;
    for (; value < trips; ++value)
      p.move(0, rows + value, kHost, &value, 1);
    p.move(kCaller, p.y, 0, rows, trips);
  };
  EXPECT_TRUE(run(instance, script, Words(trips)) == count(trips));
}

TEST_F(Cuda, WaitsOnceForSeveralSmallDownloads) {
  instance = create();
  int64_t waits = 0;
  run(instance, [&](Program &p) {
    for (int i = 0; i < kWidth; ++i)
      p.send(i, kCaller, p.y + i, 0, p.getConstant(0) + i, 1);
    int64_t before = getReported({"cuStreamSynchronize"});
    for (int i = 0; i < kWidth; ++i)
      p.recv(i);
    waits = getReported({"cuStreamSynchronize"}) - before;
    EXPECT_EQ(Words(p.y, p.y + kWidth),
              Words(kConstants[0], kConstants[0] + kWidth));
  });
  EXPECT_EQ(waits, 1);
}

TEST_F(Cuda, EarlierWorkSeesASlotThatHasSinceGrown) {
  instance = create();
  for (int64_t size : {1000, 5000}) {
    Script script = [&](Program &p) {
      Word *data = p.reserve(0, 0, kWidth), *other = p.reserve(0, size, kWidth);
      p.move(0, other, kCaller, p.x);
      p.step(0, data, other, 1);
      p.reserve(0, size, size);
      p.send(0, kCaller, p.y, 0, data, kWidth);
      p.step(0, p.reserve(0, 0, size), p.getConstant(0), 2);
      p.recv(0);
    };
    EXPECT_EQ(run(instance, script), stepped(count(kWidth), 1));
  }
}

TEST_F(Cuda, ASlotThatGrowsEachTripIsRarelyAllocated) {
  instance = create();
  run(instance, [](Program &p) {
    for (int64_t size = kWidth; size < 4000; ++size)
      p.step(0, p.reserve(0, 0, size) + size - kWidth, p.getConstant(0), 0);
  });
  EXPECT_LT(getReported({"cuMemAlloc_v2"}), 20);
}

TEST_F(Cuda, ForgetsTheTransfersOfAFailedCall) {
  instance = create();
  Words lost(kLarge);
  Script failing = [&](Program &p) {
    Word *data = p.reserve(0, 0, 3 * kLarge);
    p.send(0, kHost, lost.data(), 0, data, kWidth);
    p.send(1, kHost, lost.data() + kWidth, 0, data, kLarge - kWidth);
    p.send(2, 0, data + kLarge, kCaller, lost.data(), kLarge);
    p.send(3, 1, p.reserve(1, 0, kLarge), 0, data, kLarge);
    p.status = p.context->services->fail(p.context, "n", "wrong", nullptr, 0);
  };
  EXPECT_EQ(call(instance, failing), KILN_CHECK_FAILED);
  EXPECT_STREQ(kiln_error(), "node 'n': wrong");

  int64_t downloads = getReported({"cuMemcpyDtoHAsync_v2"});
  EXPECT_EQ(run(instance, makeChain({4})), stepped(count(kWidth), 4));
  EXPECT_EQ(getReported({"cuMemcpyDtoHAsync_v2"}), downloads + 1);
  EXPECT_TRUE(lost == Words(kLarge));
}
