//===- Contexts.cpp - Devices and their primary contexts ------------------===//

#include "driver/Call.h"

#include <cstdio>

namespace kiln::emulator {

void checkUsable(const Context &context) {
  if (!context.references)
    fail(Result::ContextIsDestroyed, "the context of GPU ", context.gpu,
         " was destroyed by its last release");
  if (context.fault)
    throw Failure(*context.fault);
}

void State::checkGPU(int gpu) const {
  if (gpu < 0 || gpu >= settings.gpuCount)
    fail(Result::InvalidDevice, "there is no GPU ", gpu);
}

HostThread &State::getHostThread() {
  static thread_local HostThread thread;
  static thread_local uintptr_t owner;
  if (owner != identity)
    thread = {};
  owner = identity;
  return thread;
}

static ContextRef findContext(State &state, ContextHandle handle) {
  for (const auto &[gpu, context] : state.primaryContexts)
    if (context->handle == handle)
      return context;
  fail(Result::InvalidContext, Hex{uintptr_t(handle)},
       " is not a context, or it has been destroyed");
}

ContextRef State::getContext(ContextHandle handle) {
  ContextRef context = findContext(*this, handle);
  checkUsable(*context);
  return context;
}

static std::vector<ContextRef> &getNonEmptyStack(State &state) {
  std::vector<ContextRef> &stack = state.getHostThread().contexts;
  if (stack.empty())
    fail(Result::InvalidContext, "no context is current on this thread");
  return stack;
}

ContextRef State::getCurrentContext() {
  ContextRef context = getNonEmptyStack(*this).back();
  checkUsable(*context);
  return context;
}

Result cuInit(unsigned flags) {
  auto body = [&](State &state) {
    checkFlags(flags, 0);
    if (!state.settings.gpuCount)
      fail(Result::NoDevice, "no CUDA-capable device is detected");
    state.isInitialized = true;
  };
  return call(__func__, body, CallKind::BeforeInit);
}

Result cuDriverGetVersion(int *version) {
  auto body = [&](State &state) {
    deref(version) = state.settings.driverVersion;
  };
  return call(__func__, body, CallKind::BeforeInit);
}

Result cuDeviceGetCount(int *count) {
  return call(__func__,
              [&](State &state) { deref(count) = state.settings.gpuCount; });
}

Result cuDeviceGet(int *device, int ordinal) {
  return call(__func__, [&](State &state) {
    state.checkGPU(ordinal);
    deref(device) = ordinal;
  });
}

Result cuDeviceGetName(char *name, int size, int device) {
  return call(__func__, [&](State &state) {
    state.checkGPU(device);
    if (size <= 0)
      fail(Result::InvalidValue, "there is no room for the name");
    std::snprintf(&deref(name), size, "kiln emulated GPU");
  });
}

static int getAttribute(const Settings &settings, int attribute) {
  // By their numbers in CUdevice_attribute.
  const std::map<int, int64_t> attributes = {
      {1, kMaxThreads},                      // threads in a block
      {2, kMaxThreads},                      // and along x,
      {3, kMaxThreads},                      // y
      {4, 64},                               // and z
      {5, INT32_MAX},                        // blocks along x,
      {6, UINT16_MAX},                       // y
      {7, UINT16_MAX},                       // and z
      {8, kDefaultSharedBytes},              // shared memory
      {10, kWarpSize},                       // warp size
      {16, 1},                               // multiprocessors
      {41, 1},                               // unified addressing
      {75, settings.computeCapability / 10}, // major
      {76, settings.computeCapability % 10}, // minor
      {97, settings.getMaxSharedBytes()}};   // shared memory on request
  if (!attributes.contains(attribute))
    fail(Result::InvalidValue, "the emulator has no attribute ", attribute);
  return attributes.at(attribute);
}

Result cuDeviceGetAttribute(int *value, int attribute, int device) {
  return call(__func__, [&](State &state) {
    state.checkGPU(device);
    deref(value) = getAttribute(state.settings, attribute);
  });
}

Result cuDeviceTotalMem_v2(size_t *bytes, int device) {
  return call(__func__, [&](State &state) {
    state.checkGPU(device);
    deref(bytes) = state.settings.memoryBytes;
  });
}

Result cuDeviceCanAccessPeer(int *canAccess, int device, int peer) {
  return call(__func__, [&](State &state) {
    state.checkGPU(device);
    state.checkGPU(peer);
    deref(canAccess) = state.settings.hasPeerAccess && device != peer;
  });
}

Result cuDevicePrimaryCtxRetain(ContextHandle *context, int device) {
  return call(__func__, [&](State &state) {
    state.checkGPU(device);
    ContextHandle &result = deref(context);
    ContextRef &primary = state.primaryContexts[device];
    if (!primary) {
      primary = std::make_shared<Context>();
      primary->handle = ContextHandle(getFreshHandle());
      primary->gpu = device;
    }
    ++primary->references;
    result = primary->handle;
  });
}

/// Frees what the context owns, as the driver does. Unless a fault left the
/// caller no way to free it first, that is reported as a leak.
static void destroy(State &state, const ContextRef &context) {
  auto sweep = [&](auto &table) -> int64_t {
    return std::erase_if(table, [&](const auto &entry) {
      return entry.second.context == context;
    });
  };
  std::erase_if(state.streams, [&](const auto &entry) {
    return entry.second.context == context && entry.second.isImplicit();
  });
  sweep(state.functions);
  int64_t owned = sweep(state.streams) + sweep(state.events) +
                  sweep(state.modules) + sweep(state.executables) +
                  state.memory.releaseAll(context->gpu);
  if (!context->fault)
    state.leftToContexts += owned;
  state.primaryContexts.erase(context->gpu);
  for (const auto &[gpu, other] : state.primaryContexts)
    other->peers &= ~(uint64_t(1) << context->gpu);
  state.writeReport();
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  auto body = [&](State &state) {
    state.checkGPU(device);
    if (!state.primaryContexts.contains(device))
      fail(Result::InvalidContext, "the context of GPU ", device,
           " is released more often than it was retained");
    ContextRef context = state.primaryContexts[device];
    if (context->references == 1)
      state.finishAll(context);
    if (--context->references == 0)
      destroy(state, context);
  };
  return call(__func__, body, CallKind::Cleanup);
}

Result cuCtxPushCurrent_v2(ContextHandle context) {
  return call(__func__, [&](State &state) {
    state.getHostThread().contexts.push_back(findContext(state, context));
  });
}

Result cuCtxPopCurrent_v2(ContextHandle *context) {
  auto body = [&](State &state) {
    std::vector<ContextRef> &stack = getNonEmptyStack(state);
    if (context)
      *context = stack.back()->handle;
    stack.pop_back();
  };
  return call(__func__, body, CallKind::Cleanup);
}

Result cuCtxSetCurrent(ContextHandle context) {
  return call(__func__, [&](State &state) {
    ContextRef next =
        context == ContextHandle() ? nullptr : findContext(state, context);
    std::vector<ContextRef> &stack = state.getHostThread().contexts;
    if (!stack.empty())
      stack.pop_back();
    if (next)
      stack.push_back(next);
  });
}

Result cuCtxGetCurrent(ContextHandle *context) {
  return call(__func__, [&](State &state) {
    const std::vector<ContextRef> &stack = state.getHostThread().contexts;
    deref(context) = stack.empty() ? ContextHandle() : stack.back()->handle;
  });
}

Result cuCtxGetDevice(int *device) {
  return call(__func__, [&](State &state) {
    deref(device) = getNonEmptyStack(state).back()->gpu;
  });
}

Result cuCtxSynchronize() {
  auto body = [&](State &state) {
    ContextRef context = state.getCurrentContext();
    for (const auto &[handle, stream] : state.streams)
      if (stream.context == context && stream.end.capture)
        failCapture(*stream.end.capture, Result::CaptureUnsupported,
                    "a stream of the context is being captured");
    state.finishAll(context);
    checkUsable(*context);
  };
  return call(__func__, body, CallKind::Cleanup);
}

Result cuCtxEnablePeerAccess(ContextHandle peer, unsigned flags) {
  return call(__func__, [&](State &state) {
    checkFlags(flags, 0);
    ContextRef context = state.getCurrentContext();
    int gpu = state.getContext(peer)->gpu;
    if (!state.settings.hasPeerAccess || gpu == context->gpu)
      fail(Result::PeerAccessUnsupported, "GPU ", context->gpu,
           " cannot have peer access to GPU ", gpu);
    if (context->peers >> gpu & 1)
      fail(Result::PeerAccessAlreadyEnabled, "peer access is already enabled");
    context->peers |= uint64_t(1) << gpu;
  });
}

Result cuCtxDisablePeerAccess(ContextHandle peer) {
  return call(__func__, [&](State &state) {
    ContextRef context = state.getCurrentContext();
    int gpu = state.getContext(peer)->gpu;
    if (!(context->peers >> gpu & 1))
      fail(Result::PeerAccessNotEnabled, "peer access is not enabled");
    context->peers &= ~(uint64_t(1) << gpu);
  });
}

} // namespace kiln::emulator
