//===- driver.h - What kiln uses of the CUDA driver -----------------------===//
//
// Declared here so that kiln builds without the toolkit. Every symbol is one
// that drivers have exported since CUDA 11.0. Valid C11 and C++; the names
// differ from those in cuda.h, so that a test can compare the two.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_CUDA_DRIVER_H
#define KILN_RUNTIME_CUDA_DRIVER_H

#include <stddef.h>

typedef int kiln_cu_result;
typedef int kiln_cu_device;
typedef unsigned long long kiln_cu_pointer;
typedef struct CUctx_st *kiln_cu_context;
typedef struct CUmod_st *kiln_cu_module;
typedef struct CUfunc_st *kiln_cu_function;
typedef struct CUstream_st *kiln_cu_stream;
typedef struct CUevent_st *kiln_cu_event;
typedef struct CUgraph_st *kiln_cu_graph;
typedef struct CUgraphNode_st *kiln_cu_node;
typedef struct CUgraphExec_st *kiln_cu_executable;

/// X(name in cuda.h, value). Here each name starts with KILN_.
#define KILN_CU_CONSTANTS(X)                                                   \
  X(CUDA_SUCCESS, 0)                                                           \
  X(CUDA_ERROR_INVALID_VALUE, 1)                                               \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                               \
  X(CUDA_ERROR_STUB_LIBRARY, 34)                                               \
  X(CUDA_ERROR_NO_DEVICE, 100)                                                 \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                                         \
  X(CUDA_ERROR_INVALID_PTX, 218)                                               \
  X(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)                                    \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                                   \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                           \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702)                                            \
  X(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)                               \
  X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714)                                      \
  X(CUDA_ERROR_LAUNCH_FAILED, 719)                                             \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                          \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                          \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                 \
  X(CU_JIT_ERROR_LOG_BUFFER, 5)                                                \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                     \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                        \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                       \
  X(CU_MEMORYTYPE_HOST, 1)                                                     \
  X(CU_MEMORYTYPE_DEVICE, 2)                                                   \
  X(CU_STREAM_NON_BLOCKING, 1)                                                 \
  X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                                          \
  X(CU_EVENT_DISABLE_TIMING, 2)                                                \
  X(CU_MEMHOSTALLOC_PORTABLE, 1)

#define KILN_CU_CONSTANT(name, value) KILN_##name = (value),
enum { KILN_CU_CONSTANTS(KILN_CU_CONSTANT) };
#undef KILN_CU_CONSTANT

/// CUDA_KERNEL_NODE_PARAMS_v1.
typedef struct kiln_cu_kernel_node {
  kiln_cu_function function;
  unsigned grid[3], block[3], shared_bytes;
  void **arguments;
  void **extra;
} kiln_cu_kernel_node;

/// Either end of a kiln_cu_copy_node.
typedef struct kiln_cu_copy_end {
  size_t x, y, z, level;
  int memory_type;
  const void *host;
  kiln_cu_pointer device;
  void *array, *reserved;
  size_t pitch, height;
} kiln_cu_copy_end;

/// CUDA_MEMCPY3D_v2.
typedef struct kiln_cu_copy_node {
  kiln_cu_copy_end source, target;
  size_t bytes, height, depth;
} kiln_cu_copy_node;

/// X(field, symbol, parameters). Each returns a kiln_cu_result.
// clang-format off
#define KILN_CU_FUNCTIONS(X)                                                   \
  X(get_version, cuDriverGetVersion, (int *version))                           \
  X(init, cuInit, (unsigned flags))                                            \
  X(get_error_name, cuGetErrorName, (kiln_cu_result error, const char **name)) \
  X(get_error_text, cuGetErrorString,                                          \
    (kiln_cu_result error, const char **text))                                 \
  X(count_devices, cuDeviceGetCount, (int *count))                             \
  X(get_device, cuDeviceGet, (kiln_cu_device *device, int ordinal))            \
  X(get_device_name, cuDeviceGetName,                                          \
    (char *name, int capacity, kiln_cu_device device))                         \
  X(get_device_attribute, cuDeviceGetAttribute,                                \
    (int *value, int attribute, kiln_cu_device device))                        \
  X(can_access_peer, cuDeviceCanAccessPeer,                                    \
    (int *can, kiln_cu_device device, kiln_cu_device peer))                    \
  X(retain_context, cuDevicePrimaryCtxRetain,                                  \
    (kiln_cu_context *context, kiln_cu_device device))                         \
  X(release_context, cuDevicePrimaryCtxRelease_v2, (kiln_cu_device device))    \
  X(push_context, cuCtxPushCurrent_v2, (kiln_cu_context context))              \
  X(pop_context, cuCtxPopCurrent_v2, (kiln_cu_context *context))               \
  X(enable_peer, cuCtxEnablePeerAccess,                                        \
    (kiln_cu_context peer, unsigned flags))                                    \
  X(load_module, cuModuleLoadDataEx,                                           \
    (kiln_cu_module *loaded, const void *image, unsigned count, int *options,  \
     void **values))                                                           \
  X(unload_module, cuModuleUnload, (kiln_cu_module loaded))                    \
  X(get_function, cuModuleGetFunction,                                         \
    (kiln_cu_function *function, kiln_cu_module loaded, const char *name))     \
  X(set_function_attribute, cuFuncSetAttribute,                                \
    (kiln_cu_function function, int attribute, int value))                     \
  X(get_memory_info, cuMemGetInfo_v2, (size_t *available, size_t *total))      \
  X(allocate, cuMemAlloc_v2, (kiln_cu_pointer *data, size_t bytes))            \
  X(free, cuMemFree_v2, (kiln_cu_pointer data))                                \
  X(allocate_pinned, cuMemHostAlloc,                                           \
    (void **data, size_t bytes, unsigned flags))                               \
  X(free_pinned, cuMemFreeHost, (void *data))                                  \
  X(get_pointer_attribute, cuPointerGetAttribute,                              \
    (void *value, int attribute, kiln_cu_pointer data))                        \
  X(upload, cuMemcpyHtoDAsync_v2,                                              \
    (kiln_cu_pointer target, const void *source, size_t bytes,                 \
     kiln_cu_stream stream))                                                   \
  X(download, cuMemcpyDtoHAsync_v2,                                            \
    (void *target, kiln_cu_pointer source, size_t bytes,                       \
     kiln_cu_stream stream))                                                   \
  X(copy, cuMemcpyDtoDAsync_v2,                                                \
    (kiln_cu_pointer target, kiln_cu_pointer source, size_t bytes,             \
     kiln_cu_stream stream))                                                   \
  X(copy_to_peer, cuMemcpyPeerAsync,                                           \
    (kiln_cu_pointer target, kiln_cu_context target_context,                   \
     kiln_cu_pointer source, kiln_cu_context source_context, size_t bytes,     \
     kiln_cu_stream stream))                                                   \
  X(fill, cuMemsetD8Async,                                                     \
    (kiln_cu_pointer target, unsigned char value, size_t bytes,                \
     kiln_cu_stream stream))                                                   \
  X(create_stream, cuStreamCreate, (kiln_cu_stream *stream, unsigned flags))   \
  X(destroy_stream, cuStreamDestroy_v2, (kiln_cu_stream stream))               \
  X(get_stream_context, cuStreamGetCtx,                                        \
    (kiln_cu_stream stream, kiln_cu_context *context))                         \
  X(get_capture_status, cuStreamIsCapturing,                                   \
    (kiln_cu_stream stream, int *status))                                      \
  X(synchronize_stream, cuStreamSynchronize, (kiln_cu_stream stream))          \
  X(wait_for_event, cuStreamWaitEvent,                                         \
    (kiln_cu_stream stream, kiln_cu_event event, unsigned flags))              \
  X(create_event, cuEventCreate, (kiln_cu_event *event, unsigned flags))       \
  X(destroy_event, cuEventDestroy_v2, (kiln_cu_event event))                   \
  X(record_event, cuEventRecord, (kiln_cu_event event, kiln_cu_stream stream)) \
  X(synchronize_event, cuEventSynchronize, (kiln_cu_event event))              \
  X(launch, cuLaunchKernel,                                                    \
    (kiln_cu_function function, unsigned grid_x, unsigned grid_y,              \
     unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,    \
     unsigned shared_bytes, kiln_cu_stream stream, void **arguments,           \
     void **extra))                                                            \
  X(create_graph, cuGraphCreate, (kiln_cu_graph *graph, unsigned flags))       \
  X(destroy_graph, cuGraphDestroy, (kiln_cu_graph graph))                      \
  X(add_kernel_node, cuGraphAddKernelNode,                                     \
    (kiln_cu_node *node, kiln_cu_graph graph, const kiln_cu_node *after,       \
     size_t count, const kiln_cu_kernel_node *kernel))                         \
  X(add_copy_node, cuGraphAddMemcpyNode,                                       \
    (kiln_cu_node *node, kiln_cu_graph graph, const kiln_cu_node *after,       \
     size_t count, const kiln_cu_copy_node *copy, kiln_cu_context context))    \
  X(instantiate_graph, cuGraphInstantiate_v2,                                  \
    (kiln_cu_executable *executable, kiln_cu_graph graph,                      \
     kiln_cu_node *culprit, char *log, size_t log_bytes))                      \
  X(destroy_executable, cuGraphExecDestroy, (kiln_cu_executable executable))   \
  X(launch_graph, cuGraphLaunch,                                               \
    (kiln_cu_executable executable, kiln_cu_stream stream))
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KILN_CU_FIELD(name, symbol, parameters)                                \
  kiln_cu_result(*name) parameters;
// NOLINTEND(bugprone-macro-parentheses)
typedef struct kiln_cu_driver {
  KILN_CU_FUNCTIONS(KILN_CU_FIELD)
} kiln_cu_driver;
#undef KILN_CU_FIELD

#endif // KILN_RUNTIME_CUDA_DRIVER_H
