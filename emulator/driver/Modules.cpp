//===- Modules.cpp - Modules, and launches of their kernels ---------------===//

#include "driver/Call.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace kiln::emulator {

static ModuleHandle load(State &state, const void *data) {
  ContextRef context = state.getCurrentContext();
  if (std::strcmp(&deref(static_cast<const char *>(data)), kImageMagic) != 0)
    fail(Result::InvalidImage, "the emulator cannot run PTX or machine code; "
                               "compile the model with --emulate");
  const auto *image = static_cast<const Image *>(data);
  if (image->version != kImageVersion)
    fail(Result::InvalidImage, "the model was compiled for the emulator of "
                               "another release of kiln; compile it again");
  if (image->driverVersion > state.settings.driverVersion)
    fail(Result::UnsupportedPTXVersion, "the kernels need driver version ",
         image->driverVersion, ", and this is ", state.settings.driverVersion);
  if (image->computeCapability > state.settings.computeCapability)
    fail(Result::NoBinaryForGPU, "the kernels are for sm_",
         image->computeCapability, ", and the GPU is sm_",
         state.settings.computeCapability);
  for (const Kernel &kernel : std::span(image->kernels, image->kernelCount))
    if (kernel.staticSharedBytes > kDefaultSharedBytes)
      fail(Result::InvalidImage, "kernel ", kernel.name, " has ",
           kernel.staticSharedBytes, " bytes of static shared memory, and ",
           kDefaultSharedBytes, " are allowed");
  return state.modules.add({context, image, {}});
}

Result cuModuleLoadData(ModuleHandle *module, const void *image) {
  return call(__func__, [&](State &state) {
    ModuleHandle &result = deref(module);
    result = load(state, image);
  });
}

static void writeErrorLog(const std::string &text, std::span<int> options,
                          void **values) {
  // CU_JIT_ERROR_LOG_BUFFER and CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES.
  auto log = std::ranges::find(options, 5),
       size = std::ranges::find(options, 6);
  if (log != options.end() && size != options.end())
    std::snprintf(static_cast<char *>(values[log - options.begin()]),
                  reinterpret_cast<uintptr_t>(values[size - options.begin()]),
                  "%s", text.c_str());
}

Result cuModuleLoadDataEx(ModuleHandle *module, const void *image,
                          unsigned optionCount, int *options, void **values) {
  return call(__func__, [&](State &state) {
    if (optionCount && (!options || !values))
      fail(Result::InvalidValue, "the options are null");
    ModuleHandle &result = deref(module);
    try {
      result = load(state, image);
    } catch (const Failure &failure) {
      writeErrorLog(failure.text, {options, optionCount}, values);
      throw;
    }
  });
}

static void checkIsCurrent(State &state, const ContextRef &context,
                           const char *noun) {
  if (ContextRef current = state.getCurrentContext(); current != context)
    fail(Result::InvalidHandle, "the ", noun, " is of GPU ", context->gpu,
         ", and the current context of GPU ", current->gpu);
}

Result cuModuleUnload(ModuleHandle module) {
  auto body = [&](State &state) {
    const Module &loaded = state.modules.get(module);
    checkIsCurrent(state, loaded.context, "module");
    state.finishAll(loaded.context);
    for (const auto &[kernel, function] : loaded.functions)
      state.functions.erase(function);
    state.modules.erase(module);
  };
  return call(__func__, body, CallKind::Cleanup);
}

Result cuModuleGetFunction(FunctionHandle *function, ModuleHandle module,
                           const char *name) {
  return call(__func__, [&](State &state) {
    Module &loaded = state.modules.get(module);
    checkIsCurrent(state, loaded.context, "module");
    std::span kernels(loaded.image->kernels, loaded.image->kernelCount);
    auto kernel = std::ranges::find(kernels, std::string_view(&deref(name)),
                                    &Kernel::name);
    if (kernel == kernels.end())
      fail(Result::NotFound, "the module has no kernel ", name);
    FunctionHandle &handle = loaded.functions[&*kernel];
    if (handle == FunctionHandle())
      handle = state.functions.add(
          {loaded.context, &*kernel,
           kDefaultSharedBytes - kernel->staticSharedBytes});
    deref(function) = handle;
  });
}

Result cuFuncSetAttribute(FunctionHandle function, int attribute, int value) {
  return call(__func__, [&](State &state) {
    constexpr int kPreferredCarveout = 9;
    Function &target = state.functions.get(function);
    checkUsable(*target.context);
    if (attribute == kPreferredCarveout && value >= -1 && value <= 100)
      return;
    if (attribute != kMaxDynamicSharedBytes)
      fail(Result::InvalidValue, "attribute ", attribute, " cannot be ", value);
    int64_t most =
        state.settings.getMaxSharedBytes() - target.kernel->staticSharedBytes;
    if (value < 0 || value > most)
      fail(Result::InvalidValue, "kernel ", target.kernel->name, " asks for ",
           value, " bytes of dynamic shared memory, and may have ", most);
    target.maxDynamicSharedBytes = value;
  });
}

static void checkLimits(const Function &function,
                        const KernelParameters &parameters) {
  const Kernel &kernel = *function.kernel;
  auto check = [&](bool holds, const auto &...parts) {
    if (!holds)
      fail(Result::InvalidValue, "kernel ", kernel.name, " is launched with ",
           parts...);
  };
  const auto &[blocks, gridY, gridZ] = parameters.grid;
  const auto &[threads, blockY, blockZ] = parameters.block;
  check(gridY == 1 && gridZ == 1 && blockY == 1 && blockZ == 1,
        "a grid or block that is not a line");
  check(blocks >= 1 && blocks <= INT32_MAX, blocks,
        " blocks, and may have 1 to ", INT32_MAX);
  int64_t most = kernel.maxThreads ? std::min(kernel.maxThreads, kMaxThreads)
                                   : kMaxThreads;
  check(threads >= 1 && threads <= most, threads,
        " threads in a block, and may have 1 to ", most);
  check(!kernel.requiredThreads || threads == kernel.requiredThreads, threads,
        " threads in a block, and must have ", kernel.requiredThreads);
  check(
      parameters.sharedBytes <= function.maxDynamicSharedBytes,
      parameters.sharedBytes, " bytes of dynamic shared memory, and may have ",
      function.maxDynamicSharedBytes, " unless cuFuncSetAttribute allows more");
  check(kernel.argumentCount <= 4096 / 8, "more than 4096 bytes of arguments");
}

static std::vector<uint64_t> copyArguments(const Kernel &kernel,
                                           const KernelParameters &parameters) {
  std::vector<uint64_t> arguments(kernel.argumentCount);
  if (!parameters.extra) {
    for (size_t i = 0; i < arguments.size(); ++i)
      std::memcpy(
          &arguments[i],
          &deref(static_cast<char *>((&deref(parameters.arguments))[i])), 8);
    return arguments;
  }

  // Pairs of a CU_LAUNCH_PARAM_* key and a value.
  void *buffer = nullptr;
  size_t bytes = 0;
  for (void **pair = parameters.extra; *pair; pair += 2) {
    if (reinterpret_cast<uintptr_t>(*pair) == 1)
      buffer = pair[1];
    else
      bytes = deref(static_cast<size_t *>(pair[1]));
  }
  if (parameters.arguments || bytes != 8 * arguments.size())
    fail(Result::InvalidValue, "kernel ", kernel.name, " takes ",
         8 * arguments.size(), " bytes of arguments, given in one way");
  if (bytes)
    std::memcpy(arguments.data(), &deref(static_cast<char *>(buffer)), bytes);
  return arguments;
}

Action State::makeLaunch(const KernelParameters &parameters) {
  const Function &function = functions.get(parameters.function);
  checkLimits(function, parameters);
  Launch launch{
      function.kernel,        function.context->gpu,
      parameters.grid[0],     parameters.block[0],
      parameters.sharedBytes, copyArguments(*function.kernel, parameters)};
  return [this, launch, handle = parameters.function] {
    if (!functions.contains(handle))
      fail(Result::IllegalAddress,
           "a kernel runs after its module is unloaded");
    KernelReport &totals = report.kernels[launch.kernel->name];
    totals.launches.resize(settings.gpuCount);
    ++totals.launches[launch.gpu];
    executor.run(launch, functions.get(handle).context->peers, totals);
  };
}

Result cuLaunchKernel(FunctionHandle function, unsigned gridX, unsigned gridY,
                      unsigned gridZ, unsigned blockX, unsigned blockY,
                      unsigned blockZ, unsigned sharedBytes,
                      StreamHandle stream, void **parameters, void **extra) {
  return call(__func__, [&](State &state) {
    checkIsCurrent(state, state.functions.get(function).context, "function");
    Stream &queue = state.getStream(stream);
    checkIsCurrent(state, queue.context, "stream");
    state.enqueue(queue, state.makeLaunch({function,
                                           {gridX, gridY, gridZ},
                                           {blockX, blockY, blockZ},
                                           sharedBytes,
                                           parameters,
                                           extra}));
  });
}

} // namespace kiln::emulator
