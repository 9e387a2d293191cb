//===- Allocations.cpp - Allocating memory --------------------------------===//

#include "driver/Call.h"

namespace kiln::emulator {

static Address allocate(State &state, uint64_t bytes, bool isPinned) {
  int gpu = state.getCurrentContext()->gpu;
  state.checkUnsafeCall();
  if (!bytes)
    fail(Result::InvalidValue, "an allocation cannot be empty");
  uint64_t free = state.settings.memoryBytes - state.memory.getBytesOn(gpu);
  if (!isPinned && bytes > free)
    fail(Result::OutOfMemory, "out of memory");
  return state.memory.allocate(gpu, bytes, isPinned).address;
}

/// Like the real driver, this first waits for the context that owns the memory,
/// and for no other.
static void release(State &state, Address address, bool isPinned) {
  state.getCurrentContext();
  state.checkUnsafeCall();
  if (!address)
    return;
  const Allocation *allocation = state.memory.find(address);
  if (!allocation || allocation->address != address ||
      allocation->isPinned != isPinned)
    fail(Result::InvalidValue, Hex{address}, " is not the start of ",
         isPinned ? "pinned" : "device", " memory, or it has been freed");
  ContextRef owner = state.primaryContexts.at(allocation->gpu);
  state.finishAll(owner);
  state.memory.release(address);
  checkUsable(*owner);
}

Result cuMemGetInfo_v2(size_t *free, size_t *total) {
  return call(__func__, [&](State &state) {
    uint64_t used = state.memory.getBytesOn(state.getCurrentContext()->gpu);
    deref(total) = state.settings.memoryBytes;
    deref(free) = *total - used;
  });
}

Result cuMemAlloc_v2(Address *address, size_t bytes) {
  return call(__func__, [&](State &state) {
    Address &result = deref(address);
    result = allocate(state, bytes, /*isPinned=*/false);
  });
}

Result cuMemFree_v2(Address address) {
  auto body = [&](State &state) { release(state, address, false); };
  return call(__func__, body, CallKind::Cleanup);
}

static Result allocatePinned(const char *name, void **pointer, size_t bytes,
                             unsigned flags) {
  return call(name, [&](State &state) {
    // Portable, mapped and write-combined. With unified addressing, all pinned
    // memory is the first two.
    checkFlags(flags, 7);
    void *&result = deref(pointer);
    result = reinterpret_cast<void *>(allocate(state, bytes, true));
  });
}

Result cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
  return allocatePinned(__func__, pointer, bytes, flags);
}

Result cuMemAllocHost_v2(void **pointer, size_t bytes) {
  return allocatePinned(__func__, pointer, bytes, 0);
}

Result cuMemFreeHost(void *pointer) {
  auto body = [&](State &state) {
    release(state, reinterpret_cast<Address>(pointer), true);
  };
  return call(__func__, body, CallKind::Cleanup);
}

Result cuMemHostGetDevicePointer_v2(Address *address, void *pointer,
                                    unsigned flags) {
  return call(__func__, [&](State &state) {
    checkFlags(flags, 0);
    state.getCurrentContext();
    auto host = reinterpret_cast<Address>(pointer);
    if (!state.memory.get(host, 1, Result::InvalidValue).isPinned)
      fail(Result::InvalidValue, Hex{host}, " is not pinned memory");
    deref(address) = host;
  });
}

Result cuPointerGetAttribute(void *value, int attribute, Address address) {
  return call(__func__, [&](State &state) {
    const Allocation &allocation =
        state.memory.get(address, 1, Result::InvalidValue);
    auto answer = [&]<typename T>(T result) {
      deref(static_cast<T *>(value)) = result;
    };
    // CUpointer_attribute.
    enum { kContext = 1, kType = 2, kGPU = 9, kStart = 11, kSize = 12 };
    switch (attribute) {
    case kContext:
      return answer(state.primaryContexts.at(allocation.gpu)->handle);
    case kType:
      return answer(allocation.isPinned ? MemoryType::Host
                                        : MemoryType::Device);
    case kGPU:
      return answer(allocation.gpu);
    case kStart:
      return answer(allocation.address);
    case kSize:
      return answer(allocation.bytes);
    }
    fail(Result::InvalidValue, "the emulator has no attribute ", attribute);
  });
}

} // namespace kiln::emulator
