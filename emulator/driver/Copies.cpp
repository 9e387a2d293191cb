//===- Copies.cpp - Copying and filling memory ----------------------------===//

#include "driver/Call.h"

#include <algorithm>
#include <cstring>

namespace kiln::emulator {

namespace {
/// One end of a copy, as it was when the copy was asked for.
struct End {
  End(const Memory &memory, Address address, MemoryType type, uint64_t bytes);

  /// Fails if the memory has been freed since.
  char *getData(const Memory &memory, uint64_t bytes) const {
    if (isPageable)
      return reinterpret_cast<char *>(address);
    return memory.get(address, bytes, Result::IllegalAddress)
        .translate(address);
  }

  Address address;
  bool isPageable = false;
  /// -1 on the host.
  int gpu = -1;
};
} // namespace

End::End(const Memory &memory, Address address, MemoryType type, uint64_t bytes)
    : address(address) {
  bool isOnDevice = Memory::isOnDevice(address);
  if (!address)
    fail(Result::InvalidValue, "a pointer is null");
  if (isOnDevice && type == MemoryType::Host)
    fail(Result::InvalidValue, Hex{address},
         " is device memory, where the host's is expected");
  isPageable =
      !isOnDevice && type != MemoryType::Device && !memory.find(address);
  if (isPageable)
    return;
  const Allocation &allocation =
      memory.get(address, bytes, Result::InvalidValue);
  if (!allocation.isPinned)
    gpu = allocation.gpu;
}

static Direction getDirection(const End &target, const End &source) {
  if (source.gpu < 0)
    return target.gpu < 0 ? Direction::OnHost : Direction::HostToDevice;
  if (target.gpu < 0)
    return Direction::DeviceToHost;
  return target.gpu == source.gpu ? Direction::WithinDevice : Direction::Peer;
}

/// The host's memory is read or written when the copy runs, even if it is
/// pageable: the documentation only says that the driver might do so sooner.
Action State::makeCopy(Address target, MemoryType targetType, Address source,
                       MemoryType sourceType, uint64_t bytes) {
  End to(memory, target, targetType, bytes);
  End from(memory, source, sourceType, bytes);
  if (std::max(target, source) - std::min(target, source) < bytes)
    fail(Result::InvalidValue, "the source and target of a copy overlap");
  return [this, to, from, bytes] {
    std::memcpy(to.getData(memory, bytes), from.getData(memory, bytes), bytes);
    Report::Traffic &traffic = report.copies[getDirection(to, from)];
    traffic.count += 1;
    traffic.bytes += bytes;
  };
}

static void copy(State &state, Address target, MemoryType targetType,
                 Address source, MemoryType sourceType, uint64_t bytes,
                 StreamHandle stream) {
  state.getCurrentContext();
  Stream &queue = state.getStream(stream);
  if (bytes)
    state.enqueue(
        queue, state.makeCopy(target, targetType, source, sourceType, bytes));
}

/// Waits for the legacy stream.
static void synchronize(State &state) {
  Stream &stream = state.getStream(StreamHandle::Legacy);
  state.enqueue(stream, nullptr);
  state.finish(stream.end.work);
  checkUsable(*stream.context);
}

static Address getAddress(const void *pointer) {
  return reinterpret_cast<Address>(pointer);
}

using enum MemoryType;

Result cuMemcpyHtoD_v2(Address target, const void *source, size_t bytes) {
  return call(__func__, [&](State &state) {
    state.checkUnsafeCall();
    if (!bytes ||
        !End(state.memory, getAddress(source), Host, bytes).isPageable) {
      copy(state, target, Device, getAddress(source), Host, bytes, {});
      return synchronize(state);
    }
    // This returns once pageable memory is staged, before it has arrived.
    synchronize(state);
    auto staged =
        std::make_shared<std::string>(static_cast<const char *>(source), bytes);
    Action action =
        state.makeCopy(target, Device, getAddress(staged->data()), Host, bytes);
    state.enqueue(state.getStream({}), [staged, action] { action(); });
  });
}

Result cuMemcpyDtoH_v2(void *target, Address source, size_t bytes) {
  return call(__func__, [&](State &state) {
    state.checkUnsafeCall();
    copy(state, getAddress(target), Host, source, Device, bytes, {});
    synchronize(state);
  });
}

Result cuMemcpyDtoD_v2(Address target, Address source, size_t bytes) {
  return call(__func__, [&](State &state) {
    copy(state, target, Device, source, Device, bytes, {});
  });
}

Result cuMemcpyHtoDAsync_v2(Address target, const void *source, size_t bytes,
                            StreamHandle stream) {
  return call(__func__, [&](State &state) {
    copy(state, target, Device, getAddress(source), Host, bytes, stream);
  });
}

Result cuMemcpyDtoHAsync_v2(void *target, Address source, size_t bytes,
                            StreamHandle stream) {
  return call(__func__, [&](State &state) {
    copy(state, getAddress(target), Host, source, Device, bytes, stream);
  });
}

Result cuMemcpyDtoDAsync_v2(Address target, Address source, size_t bytes,
                            StreamHandle stream) {
  return call(__func__, [&](State &state) {
    copy(state, target, Device, source, Device, bytes, stream);
  });
}

Result cuMemcpyAsync(Address target, Address source, size_t bytes,
                     StreamHandle stream) {
  return call(__func__, [&](State &state) {
    copy(state, target, Unified, source, Unified, bytes, stream);
  });
}

Result cuMemcpyPeerAsync(Address target, ContextHandle targetContext,
                         Address source, ContextHandle sourceContext,
                         size_t bytes, StreamHandle stream) {
  return call(__func__, [&](State &state) {
    for (auto [address, context] :
         {std::pair(target, targetContext), {source, sourceContext}}) {
      int gpu = state.getContext(context)->gpu;
      if (bytes && End(state.memory, address, Device, bytes).gpu != gpu)
        fail(Result::InvalidValue, Hex{address}, " is not on GPU ", gpu);
    }
    copy(state, target, Device, source, Device, bytes, stream);
  });
}

template <typename T>
static Result fill(const char *name, Address target, T value, size_t count,
                   StreamHandle stream) {
  return call(name, [&](State &state) {
    state.getCurrentContext();
    Stream &queue = state.getStream(stream);
    if (!count)
      return;
    if (target % sizeof(T) || count > SIZE_MAX / sizeof(T))
      fail(Result::InvalidValue, Hex{target}, " is not aligned to ", sizeof(T),
           " bytes, or the count is too large");
    uint64_t bytes = count * sizeof(T);
    End end(state.memory, target, Device, bytes);
    if (end.gpu >= 0 && end.gpu != queue.context->gpu &&
        !(queue.context->peers >> end.gpu & 1))
      fail(Result::InvalidValue, Hex{target}, " is on GPU ", end.gpu,
           ", and the stream on GPU ", queue.context->gpu);
    state.enqueue(queue, [=, &state] {
      std::fill_n(reinterpret_cast<T *>(end.getData(state.memory, bytes)),
                  count, value);
    });
  });
}

Result cuMemsetD8_v2(Address target, uint8_t value, size_t count) {
  return fill(__func__, target, value, count, {});
}

Result cuMemsetD32_v2(Address target, uint32_t value, size_t count) {
  return fill(__func__, target, value, count, {});
}

Result cuMemsetD8Async(Address target, uint8_t value, size_t count,
                       StreamHandle stream) {
  return fill(__func__, target, value, count, stream);
}

Result cuMemsetD16Async(Address target, uint16_t value, size_t count,
                        StreamHandle stream) {
  return fill(__func__, target, value, count, stream);
}

Result cuMemsetD32Async(Address target, uint32_t value, size_t count,
                        StreamHandle stream) {
  return fill(__func__, target, value, count, stream);
}

} // namespace kiln::emulator
