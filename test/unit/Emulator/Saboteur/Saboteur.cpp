//===- Saboteur.cpp - Puts a fault into a real model ----------------------===//
//
// A driver that passes everything on to the emulator, but for the one mistake
// that KILN_SABOTAGE names. To the emulator, it is as if the generated kernels
// or the runtime had made it.
//
//===----------------------------------------------------------------------===//

#include "kiln/Emulator/Driver.h"
#include "kiln/Emulator/Image.h"

#include <cstdlib>
#include <cstring>
#include <deque>
#include <dlfcn.h>
#include <map>
#include <string>
#include <vector>

namespace kiln::emulator {

/// As it was when the last module was loaded.
static std::string chosen;

static bool isChosen(std::string_view mistake) { return mistake == chosen; }

#define KILN_REAL(NAME)                                                        \
  reinterpret_cast<decltype(&(NAME))>(                                         \
      dlsym(dlopen("libkiln_emulator.so", RTLD_NOW | RTLD_NOLOAD), #NAME))

/// Each kernel gets one more argument, which is the kernel itself.
static std::map<FunctionHandle, const Kernel *> kernels;
static std::map<ModuleHandle, const Image *> images;
static const Kernel *running;
static Thread real;

static void execute(Thread *thread, int64_t site) {
  Operation operation = running->sites[site].operation;
  if ((operation == Operation::Barrier && isChosen("barrier")) ||
      (operation == Operation::WaitGroup && isChosen("copy wait")))
    return;
  real.execute(thread, site);
}

static void *access(Thread *thread, int64_t index, uint64_t address) {
  const Site &site = running->sites[index];
  if (site.operation == Operation::Store && site.space != Space::Shared &&
      isChosen("global store"))
    address += 1 << 16;
  return real.access(thread, index, address);
}

static void run(Thread *thread, const uint64_t *arguments) {
  running = reinterpret_cast<const Kernel *>(arguments[0]);
  if (thread->access != access)
    real = *thread;
  thread->access = access;
  thread->execute = execute;
  running->run(thread, arguments + 1);
}

Result cuModuleLoadDataEx(ModuleHandle *module, const void *data,
                          unsigned optionCount, int *options, void **values) {
  const char *mistake = std::getenv("KILN_SABOTAGE");
  chosen = mistake ? mistake : "";
  static std::deque<std::pair<Image, std::vector<Kernel>>> copies;
  const auto *original = static_cast<const Image *>(data);
  auto &[image, list] = copies.emplace_back(
      *original, std::vector(original->kernels,
                             original->kernels + original->kernelCount));
  image.kernels = list.data();
  for (Kernel &kernel : list) {
    kernel.run = run;
    ++kernel.argumentCount;
  }
  Result result = KILN_REAL(cuModuleLoadDataEx)(module, &image, optionCount,
                                                options, values);
  images[*module] = original;
  return result;
}

Result cuModuleGetFunction(FunctionHandle *function, ModuleHandle module,
                           const char *name) {
  Result result = KILN_REAL(cuModuleGetFunction)(function, module, name);
  const Image &image = *images.at(module);
  for (int64_t i = 0; i < image.kernelCount; ++i)
    if (std::string_view(name) == image.kernels[i].name)
      kernels[*function] = &image.kernels[i];
  return result;
}

static std::vector<void *> addKernel(FunctionHandle function,
                                     void **arguments) {
  const Kernel *&kernel = kernels.at(function);
  std::vector<void *> all = {static_cast<void *>(&kernel)};
  all.insert(all.end(), arguments, arguments + kernel->argumentCount);
  return all;
}

Result cuLaunchKernel(FunctionHandle function, unsigned gridX, unsigned gridY,
                      unsigned gridZ, unsigned blockX, unsigned blockY,
                      unsigned blockZ, unsigned sharedBytes,
                      StreamHandle stream, void **parameters, void **extra) {
  return KILN_REAL(cuLaunchKernel)(
      function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes,
      stream, addKernel(function, parameters).data(), extra);
}

Result cuGraphAddKernelNode(NodeHandle *node, GraphHandle graph,
                            const NodeHandle *after, size_t count,
                            const KernelParameters *parameters) {
  KernelParameters copy = *parameters;
  std::vector<void *> arguments = addKernel(copy.function, copy.arguments);
  copy.arguments = arguments.data();
  return KILN_REAL(cuGraphAddKernelNode)(node, graph, after,
                                         isChosen("edge") ? 0 : count, &copy);
}

Result cuStreamWaitEvent(StreamHandle stream, EventHandle event,
                         unsigned flags) {
  if (isChosen("event wait"))
    return Result::Success;
  return KILN_REAL(cuStreamWaitEvent)(stream, event, flags);
}

Result cuMemcpyDtoHAsync_v2(void *target, Address source, size_t bytes,
                            StreamHandle stream) {
  if (isChosen("host read"))
    std::memcpy(target, reinterpret_cast<const void *>(source), bytes);
  return KILN_REAL(cuMemcpyDtoHAsync_v2)(target, source, bytes, stream);
}

} // namespace kiln::emulator
