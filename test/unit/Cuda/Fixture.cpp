//===- Fixture.cpp - A hand-written model for emulated GPUs ---------------===//

#include "Fixture.h"

#include "kiln/Emulator/Image.h"

#include <cstdlib>
#include <numeric>

using namespace kiln::emulator;
using namespace kiln::test;

//===----------------------------------------------------------------------===//
// The model
//===----------------------------------------------------------------------===//

static void runStep(Thread *thread, const uint64_t *arguments) {
  auto at = [&](int64_t site, uint64_t address) {
    return static_cast<Word *>(
        thread->access(thread, site, address + thread->index * sizeof(Word)));
  };
  Word value = *at(0, arguments[1]);
  *at(1, arguments[0]) = 3 * value + Word(arguments[2]);
}

static const Site kSites[] = {{Operation::Load, 4, 4, Space::Global, 0, 0},
                              {Operation::Store, 4, 4, Space::Global, 0, 0}};
static const Kernel kStep = {"step", runStep, 3,       0, 0,
                             0,      0,       nullptr, 2, kSites};
static const Image kImage = {
    "kiln emulator image", kImageVersion, 80, 11000, 1, &kStep};

const Word kiln::test::kConstants[2][kWidth] = {{9, 8, 7, 6, 5, 4, 3, 2},
                                                {1, 1, 2, 3, 5, 8, 13, 21}};
static const kiln_abi_gpu_constant kOnFirst = {0, kConstants[0], 4 * kWidth},
                                   kOnSecond = {1, kConstants[1], 4 * kWidth};
static const kiln_abi_gpu_constant *const kConstantList[] = {&kOnFirst,
                                                             &kOnSecond};

static constexpr kiln_abi_tensor makeTensor(const char *name, int64_t device) {
  return {name, KILN_UINT32, 1, &kWidth, nullptr, 0, device};
}

static const kiln_abi_tensor kTensors[] = {
    makeTensor("counting", 0), makeTensor("zeros", 1),
    makeTensor("pairs", 0),    makeTensor("on_host", kHost),
    makeTensor("x", kCaller),  makeTensor("host_x", kHost),
    makeTensor("y", kCaller),  makeTensor("host_y", kHost)};
static const Word kCounting[kWidth] = {0, 1, 2, 3, 4, 5, 6, 7};
static const kiln_abi_variable kVariables[] = {
    {kTensors + Counting, kCounting, sizeof(kCounting), 0},
    {kTensors + Zeros, kCounting, 4, 1},
    {kTensors + Pairs, kCounting + 1, 8, 0},
    {kTensors + OnHost, kCounting + 7, 4, 0}};
static const kiln_abi_variable *const kVariableList[] = {
    kVariables, kVariables + 1, kVariables + 2, kVariables + 3};
static const kiln_abi_tensor *const kArguments[] = {kTensors + 4, kTensors + 5,
                                                    kTensors + 6, kTensors + 7};

static thread_local const Script *currentScript;

static int plan(kiln_abi_context *, const int64_t *, int64_t *sizes) {
  sizes[0] = 0;
  std::fill_n(sizes + 1, 4, kWidth);
  return KILN_OK;
}

static int runScript(kiln_abi_context *context, const int64_t *,
                     const void *const *inputs, void *const *outputs, void *) {
  Program program = {context, static_cast<const Word *>(inputs[0]),
                     static_cast<const Word *>(inputs[1]),
                     static_cast<Word *>(outputs[0]),
                     static_cast<Word *>(outputs[1])};
  (*currentScript)(program);
  return program.status;
}

static const kiln_abi_entry kEntry = {
    "run", 0, nullptr, 2, kArguments, 2, kArguments + 2, plan, runScript, 0};
static const kiln_abi_entry *const kEntries[] = {&kEntry};

//===----------------------------------------------------------------------===//
// Programs, which ask for nothing more after a failure
//===----------------------------------------------------------------------===//

Word *Program::reserve(int64_t gpu, int64_t slot, int64_t words) {
  void *data = nullptr;
  if (status == KILN_OK)
    status =
        context->services->reserve_on_gpu(context, gpu, slot, 4 * words, &data);
  return static_cast<Word *>(data);
}

void Program::step(int64_t gpu, Word *target, const Word *source, Word offset) {
  const int64_t arguments[] = {intptr_t(target), intptr_t(source), offset};
  if (status == KILN_OK)
    context->services->launch(context, gpu, 0, 1, arguments, 3);
}

void Program::copy(int64_t gpu, Word *target, const Word *source,
                   int64_t words) {
  if (status == KILN_OK)
    context->services->copy_on_gpu(context, gpu, target, source, 4 * words);
}

void Program::send(int64_t channel, int64_t to, Word *target, int64_t from,
                   const Word *source, int64_t words) {
  if (status == KILN_OK)
    context->services->send(context, channel, to, target, from, source,
                            4 * words);
}

void Program::recv(int64_t channel) {
  if (status == KILN_OK)
    status = context->services->recv(context, channel);
}

void Program::move(int64_t to, Word *target, int64_t from, const Word *source,
                   int64_t words) {
  constexpr int64_t channel = 9;
  send(channel, to, target, from, source, words);
  recv(channel);
}

Word *Program::getVariable(Variable variable) const {
  return static_cast<Word *>(context->variables[variable]);
}

const Word *Program::getConstant(int64_t gpu) const {
  return static_cast<const Word *>(context->gpu_constants[gpu]);
}

Words kiln::test::stepped(Words words, Word offset) {
  for (int64_t i = 0; i < kWidth; ++i)
    words[i] = 3 * words[i] + offset;
  return words;
}

Words kiln::test::count(int64_t size, Word first) {
  Words words(size);
  std::iota(words.begin(), words.end(), first);
  return words;
}

Script kiln::test::makeChain(const Words &offsets) {
  return [=](Program &p) {
    Word *data = p.reserve(0, 0, kWidth);
    p.move(0, data, kCaller, p.x);
    for (Word offset : offsets)
      p.step(0, data, data, offset);
    p.move(kCaller, p.y, 0, data);
  };
}

//===----------------------------------------------------------------------===//
// The fixture
//===----------------------------------------------------------------------===//

Cuda::Cuda()
    : kernel{"step", kWidth, 0},
      gpu{KILN_EMULATOR, &kImage, 11000,        80, 2, 0, 1,
          kernels,       2,       kConstantList},
      model{KILN_ABI_MAGIC, 2,    "sample", "",      1,       kEntries, 4,
            kVariableList,  &gpu, nullptr,  nullptr, nullptr, nullptr} {
  unsetenv("KILN_CUDA_DRIVER");
  kilnEmulatorReset();
}

Cuda::~Cuda() {
  instance.reset();
  expectNothingLive();
  for (const std::string &name : settings)
    unsetenv(name.c_str());
}

void Cuda::configure(const std::string &name, const std::string &value) {
  settings.push_back("KILN_EMULATOR_" + name);
  setenv(settings.back().c_str(), value.c_str(), 1);
  kilnEmulatorReset();
}

void Cuda::expectNothingLive() {
  std::string report = kilnEmulatorReport();
  std::string live = report.substr(report.find("\"live\""));
  EXPECT_EQ(live.find_first_of("123456789"), std::string::npos) << live;
}

int Cuda::tryCreate(Instance &instance, const Options &options) {
  kiln_options *chosen = nullptr;
  kiln_instance *made = nullptr;
  EXPECT_EQ(kiln_options_create(&chosen), KILN_OK);
  if (options)
    options(chosen);
  int status = kiln_create(&model, chosen, &made);
  kiln_options_destroy(chosen);
  EXPECT_EQ(made != nullptr, status == KILN_OK);
  instance.reset(made);
  return status;
}

Instance Cuda::create(const Options &options) {
  Instance made(nullptr, kiln_destroy);
  EXPECT_EQ(tryCreate(made, options), KILN_OK) << kiln_error();
  return made;
}

int64_t Cuda::getReported(std::initializer_list<std::string> keys) {
  std::string report = kilnEmulatorReport();
  size_t at = 0;
  for (const std::string &key : keys) {
    at = report.find('"' + key + '"', at);
    if (at == std::string::npos)
      return 0;
    at += key.size() + 2;
  }
  return std::stoll(report.substr(report.find_first_of("0123456789", at)));
}

int Cuda::call(const Instance &instance, const Script &script, const void *x,
               void *y, const void *hostX, void *hostY) {
  const void *inputs[] = {x ? x : kCounting, hostX ? hostX : kCounting};
  void *outputs[] = {y, hostY};
  currentScript = &script;
  return kiln_call(instance.get(), 0, nullptr, inputs, outputs);
}

Words Cuda::run(const Instance &instance, const Script &script,
                const Words &x) {
  Words y(x.size());
  EXPECT_EQ(call(instance, script, x.data(), y.data()), KILN_OK)
      << kiln_error();
  return y;
}

Words Cuda::read(const Instance &instance, Variable variable) {
  Words words(kWidth);
  EXPECT_EQ(kiln_read_variable(instance.get(), kTensors[variable].name,
                               KILN_UINT32, words.data(), kWidth),
            KILN_OK)
      << kiln_error();
  return words;
}
