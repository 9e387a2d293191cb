//===- Fixture.h - A hand-written model for emulated GPUs -----------------===//

#ifndef KILN_TEST_UNIT_CUDA_FIXTURE_H
#define KILN_TEST_UNIT_CUDA_FIXTURE_H

#include "kiln/Emulator/Driver.h"
#include "kiln/abi.h"
#include "kiln/runtime.h"

#include <gmock/gmock.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace kiln::test {

using Word = uint32_t;
using Words = std::vector<Word>;

inline constexpr int64_t kHost = KILN_ABI_HOST, kCaller = KILN_ABI_CALLER;
/// How many words `Program::step` changes, and the size of each variable.
inline constexpr int64_t kWidth = 8;
/// Words enough for a transfer to take a stream of its own.
inline constexpr int64_t kLarge = 20'000;

/// The model's variables, and its constants on GPU 0 and GPU 1.
enum Variable { Counting, Zeros, Pairs, OnHost };
extern const Word kConstants[2][kWidth];

/// What compiled code sees of a call.
struct Program {
  kiln_abi_context *context;
  /// `x` and `y` are the caller's. The code needs the other two on the host.
  const Word *x, *hostX;
  Word *y, *hostY;
  /// The first failure of a service.
  int status = KILN_OK;

  Word *reserve(int64_t gpu, int64_t slot, int64_t words);
  /// Launches `target[i] = 3 * source[i] + offset` for i below `kWidth`.
  void step(int64_t gpu, Word *target, const Word *source, Word offset);
  void copy(int64_t gpu, Word *target, const Word *source, int64_t words);
  void send(int64_t channel, int64_t to, Word *target, int64_t from,
            const Word *source, int64_t words);
  void recv(int64_t channel);
  /// A `send` and its `recv`.
  void move(int64_t to, Word *target, int64_t from, const Word *source,
            int64_t words = kWidth);
  Word *getVariable(Variable variable) const;
  const Word *getConstant(int64_t gpu) const;
};

/// What `Program::step` gives.
Words stepped(Words words, Word offset);
Words count(int64_t size, Word first = 0);

using Script = std::function<void(Program &)>;
using Instance = std::unique_ptr<kiln_instance, decltype(&kiln_destroy)>;
using Options = std::function<void(kiln_options *)>;

/// Takes `x` through a step with each of `offsets` on GPU 0, into `y`.
Script makeChain(const Words &offsets);

/// Starts each test on a new machine, and fails it if anything is left there.
class Cuda : public testing::Test {
protected:
  Cuda();
  ~Cuda() override;

  /// Sets KILN_EMULATOR_`name`, and starts a new machine.
  void configure(const std::string &name, const std::string &value);
  void expectNothingLive();

  int tryCreate(Instance &instance, const Options &options = {});
  Instance create(const Options &options = {});

  /// The number in the emulator's report after each of `keys` in turn, or 0.
  static int64_t getReported(std::initializer_list<std::string> keys);

  /// Runs `script` as a call's code, and returns the status.
  static int call(const Instance &instance, const Script &script,
                  const void *x = nullptr, void *y = nullptr,
                  const void *hostX = nullptr, void *hostY = nullptr);
  /// Returns `y`, which has the size of `x`, from a call that must succeed.
  static Words run(const Instance &instance, const Script &script,
                   const Words &x = count(kWidth));

  static Words read(const Instance &instance, Variable variable);

  /// Tests may change these before they create an instance.
  kiln_abi_gpu_kernel kernel;
  const kiln_abi_gpu_kernel *kernels[1] = {&kernel};
  kiln_abi_gpu gpu;
  kiln_model model;
  Instance instance{nullptr, kiln_destroy};

private:
  std::vector<std::string> settings;
};

} // namespace kiln::test

#endif // KILN_TEST_UNIT_CUDA_FIXTURE_H
