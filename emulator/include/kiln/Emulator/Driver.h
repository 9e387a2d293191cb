//===- Driver.h - The functions that the emulator exports -----------------===//
//
// The part of the CUDA driver API that the emulator has, under the names that
// libcuda.so.1 exports and with types of the same layout as cuda.h's. The tests
// use this header, so they need no toolkit.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_EMULATOR_DRIVER_H
#define KILN_EMULATOR_DRIVER_H

#include <cstddef>
#include <cstdint>

namespace kiln::emulator {

#define KILN_EMULATOR_RESULTS(X)                                               \
  X(Success, 0, "SUCCESS")                                                     \
  X(InvalidValue, 1, "ERROR_INVALID_VALUE")                                    \
  X(OutOfMemory, 2, "ERROR_OUT_OF_MEMORY")                                     \
  X(NotInitialized, 3, "ERROR_NOT_INITIALIZED")                                \
  X(NoDevice, 100, "ERROR_NO_DEVICE")                                          \
  X(InvalidDevice, 101, "ERROR_INVALID_DEVICE")                                \
  X(InvalidImage, 200, "ERROR_INVALID_IMAGE")                                  \
  X(InvalidContext, 201, "ERROR_INVALID_CONTEXT")                              \
  X(NoBinaryForGPU, 209, "ERROR_NO_BINARY_FOR_GPU")                            \
  X(PeerAccessUnsupported, 217, "ERROR_PEER_ACCESS_UNSUPPORTED")               \
  X(UnsupportedPTXVersion, 222, "ERROR_UNSUPPORTED_PTX_VERSION")               \
  X(InvalidHandle, 400, "ERROR_INVALID_HANDLE")                                \
  X(IllegalState, 401, "ERROR_ILLEGAL_STATE")                                  \
  X(NotFound, 500, "ERROR_NOT_FOUND")                                          \
  X(NotReady, 600, "ERROR_NOT_READY")                                          \
  X(IllegalAddress, 700, "ERROR_ILLEGAL_ADDRESS")                              \
  X(PeerAccessAlreadyEnabled, 704, "ERROR_PEER_ACCESS_ALREADY_ENABLED")        \
  X(PeerAccessNotEnabled, 705, "ERROR_PEER_ACCESS_NOT_ENABLED")                \
  X(ContextIsDestroyed, 709, "ERROR_CONTEXT_IS_DESTROYED")                     \
  X(IllegalInstruction, 715, "ERROR_ILLEGAL_INSTRUCTION")                      \
  X(MisalignedAddress, 716, "ERROR_MISALIGNED_ADDRESS")                        \
  X(LaunchFailed, 719, "ERROR_LAUNCH_FAILED")                                  \
  X(NotSupported, 801, "ERROR_NOT_SUPPORTED")                                  \
  X(CaptureUnsupported, 900, "ERROR_STREAM_CAPTURE_UNSUPPORTED")               \
  X(CaptureInvalidated, 901, "ERROR_STREAM_CAPTURE_INVALIDATED")               \
  X(CaptureMerge, 902, "ERROR_STREAM_CAPTURE_MERGE")                           \
  X(CaptureUnmatched, 903, "ERROR_STREAM_CAPTURE_UNMATCHED")                   \
  X(CaptureUnjoined, 904, "ERROR_STREAM_CAPTURE_UNJOINED")                     \
  X(CaptureIsolation, 905, "ERROR_STREAM_CAPTURE_ISOLATION")                   \
  X(CaptureImplicit, 906, "ERROR_STREAM_CAPTURE_IMPLICIT")                     \
  X(CapturedEvent, 907, "ERROR_CAPTURED_EVENT")                                \
  X(CaptureWrongThread, 908, "ERROR_STREAM_CAPTURE_WRONG_THREAD")              \
  X(Unknown, 999, "ERROR_UNKNOWN")

enum class Result : int {
#define KILN_EMULATOR_RESULT(NAME, CODE, TEXT) NAME = (CODE),
  KILN_EMULATOR_RESULTS(KILN_EMULATOR_RESULT)
#undef KILN_EMULATOR_RESULT
};

using Address = uint64_t;

/// A handle is a number that is never used again, so a stale one is known.
enum class ContextHandle : uintptr_t {};
enum class ModuleHandle : uintptr_t {};
enum class FunctionHandle : uintptr_t {};
enum class StreamHandle : uintptr_t { Default, Legacy, PerThread };
enum class EventHandle : uintptr_t {};
enum class GraphHandle : uintptr_t {};
enum class NodeHandle : uintptr_t {};
enum class ExecutableHandle : uintptr_t {};

enum class CaptureMode : int { Global, ThreadLocal, Relaxed };
enum class CaptureStatus : int { None, Active, Invalidated };

enum class MemoryType : int { Host = 1, Device, Array, Unified };

/// CUDA_KERNEL_NODE_PARAMS_v1.
struct KernelParameters {
  FunctionHandle function;
  unsigned grid[3], block[3], sharedBytes;
  void **arguments, **extra;
};

/// CUDA_MEMCPY3D_v2.
struct CopyParameters {
  struct End {
    size_t x, y, z, level;
    MemoryType type;
    const void *host;
    Address device;
    void *array, *reserved;
    size_t pitch, height;
  };
  End source, target;
  size_t bytes, height, depth;
};

inline constexpr unsigned kStreamNonBlocking = 1, kEventDisableTiming = 2;
/// CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES.
inline constexpr int kMaxDynamicSharedBytes = 8;

#pragma GCC visibility push(default)
extern "C" {

/// Returns the report as JSON, valid until this thread asks again.
const char *kilnEmulatorReport();
/// Forgets everything, as a new process would, and reads the settings again.
void kilnEmulatorReset();

Result cuGetErrorName(Result result, const char **name);
Result cuGetErrorString(Result result, const char **text);
Result cuInit(unsigned flags);
Result cuDriverGetVersion(int *version);

Result cuDeviceGetCount(int *count);
Result cuDeviceGet(int *device, int ordinal);
Result cuDeviceGetName(char *name, int size, int device);
Result cuDeviceGetAttribute(int *value, int attribute, int device);
Result cuDeviceTotalMem_v2(size_t *bytes, int device);
Result cuDeviceCanAccessPeer(int *canAccess, int device, int peer);

Result cuDevicePrimaryCtxRetain(ContextHandle *context, int device);
Result cuDevicePrimaryCtxRelease_v2(int device);
Result cuCtxPushCurrent_v2(ContextHandle context);
Result cuCtxPopCurrent_v2(ContextHandle *context);
Result cuCtxSetCurrent(ContextHandle context);
Result cuCtxGetCurrent(ContextHandle *context);
Result cuCtxGetDevice(int *device);
Result cuCtxSynchronize();
Result cuCtxEnablePeerAccess(ContextHandle peer, unsigned flags);
Result cuCtxDisablePeerAccess(ContextHandle peer);

Result cuModuleLoadData(ModuleHandle *module, const void *image);
Result cuModuleLoadDataEx(ModuleHandle *module, const void *image,
                          unsigned optionCount, int *options, void **values);
Result cuModuleUnload(ModuleHandle module);
Result cuModuleGetFunction(FunctionHandle *function, ModuleHandle module,
                           const char *name);
Result cuFuncSetAttribute(FunctionHandle function, int attribute, int value);
Result cuLaunchKernel(FunctionHandle function, unsigned gridX, unsigned gridY,
                      unsigned gridZ, unsigned blockX, unsigned blockY,
                      unsigned blockZ, unsigned sharedBytes,
                      StreamHandle stream, void **parameters, void **extra);

Result cuMemGetInfo_v2(size_t *free, size_t *total);
Result cuMemAlloc_v2(Address *address, size_t bytes);
Result cuMemFree_v2(Address address);
Result cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags);
Result cuMemAllocHost_v2(void **pointer, size_t bytes);
Result cuMemFreeHost(void *pointer);
Result cuMemHostGetDevicePointer_v2(Address *address, void *pointer,
                                    unsigned flags);
Result cuPointerGetAttribute(void *value, int attribute, Address address);

Result cuMemcpyHtoD_v2(Address target, const void *source, size_t bytes);
Result cuMemcpyDtoH_v2(void *target, Address source, size_t bytes);
Result cuMemcpyDtoD_v2(Address target, Address source, size_t bytes);
Result cuMemcpyHtoDAsync_v2(Address target, const void *source, size_t bytes,
                            StreamHandle stream);
Result cuMemcpyDtoHAsync_v2(void *target, Address source, size_t bytes,
                            StreamHandle stream);
Result cuMemcpyDtoDAsync_v2(Address target, Address source, size_t bytes,
                            StreamHandle stream);
Result cuMemcpyAsync(Address target, Address source, size_t bytes,
                     StreamHandle stream);
Result cuMemcpyPeerAsync(Address target, ContextHandle targetContext,
                         Address source, ContextHandle sourceContext,
                         size_t bytes, StreamHandle stream);
Result cuMemsetD8_v2(Address target, uint8_t value, size_t count);
Result cuMemsetD32_v2(Address target, uint32_t value, size_t count);
Result cuMemsetD8Async(Address target, uint8_t value, size_t count,
                       StreamHandle stream);
Result cuMemsetD16Async(Address target, uint16_t value, size_t count,
                        StreamHandle stream);
Result cuMemsetD32Async(Address target, uint32_t value, size_t count,
                        StreamHandle stream);

Result cuStreamCreate(StreamHandle *stream, unsigned flags);
Result cuStreamDestroy_v2(StreamHandle stream);
Result cuStreamGetCtx(StreamHandle stream, ContextHandle *context);
Result cuStreamSynchronize(StreamHandle stream);
Result cuStreamQuery(StreamHandle stream);
Result cuStreamWaitEvent(StreamHandle stream, EventHandle event,
                         unsigned flags);
Result cuEventCreate(EventHandle *event, unsigned flags);
Result cuEventDestroy_v2(EventHandle event);
Result cuEventRecord(EventHandle event, StreamHandle stream);
Result cuEventSynchronize(EventHandle event);
Result cuEventQuery(EventHandle event);
Result cuEventElapsedTime(float *milliseconds, EventHandle start,
                          EventHandle end);

Result cuStreamBeginCapture_v2(StreamHandle stream, CaptureMode mode);
Result cuStreamEndCapture(StreamHandle stream, GraphHandle *graph);
Result cuStreamIsCapturing(StreamHandle stream, CaptureStatus *status);
Result cuThreadExchangeStreamCaptureMode(CaptureMode *mode);
Result cuGraphCreate(GraphHandle *graph, unsigned flags);
Result cuGraphAddKernelNode(NodeHandle *node, GraphHandle graph,
                            const NodeHandle *after, size_t count,
                            const KernelParameters *parameters);
Result cuGraphAddMemcpyNode(NodeHandle *node, GraphHandle graph,
                            const NodeHandle *after, size_t count,
                            const CopyParameters *parameters,
                            ContextHandle context);
Result cuGraphAddEmptyNode(NodeHandle *node, GraphHandle graph,
                           const NodeHandle *after, size_t count);
Result cuGraphInstantiate_v2(ExecutableHandle *executable, GraphHandle graph,
                             NodeHandle *errorNode, char *log, size_t logBytes);
Result cuGraphInstantiateWithFlags(ExecutableHandle *executable,
                                   GraphHandle graph, unsigned long long flags);
Result cuGraphLaunch(ExecutableHandle executable, StreamHandle stream);
Result cuGraphDestroy(GraphHandle graph);
Result cuGraphExecDestroy(ExecutableHandle executable);
}
#pragma GCC visibility pop

} // namespace kiln::emulator

#endif // KILN_EMULATOR_DRIVER_H
