/*===- abi.h - What compiled objects and the runtime agree on -----*- C -*-===*\
|*
|* Programs do not include this file: it describes the data that the compiler
|* writes into an object. Objects outlive releases, so fields are only ever
|* appended, each addition raises KILN_ABI_VERSION, and the runtime reads a
|* field only from a model whose version has it. Arrays of records hold pointers
|* for the same reason. Every field is 8 bytes wide.
|*
\*===----------------------------------------------------------------------===*/

#ifndef KILN_ABI_H
#define KILN_ABI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_ABI_VERSION 4
#define KILN_ABI_MAGIC INT64_C(0x4c444f4d4e4c494b) /* "KILNMODL" */

/* The alignment of the workspace, in bytes. */
#define KILN_ABI_ALIGNMENT 64

/* The largest value that an open dimension may take. */
#define KILN_ABI_MAX_DIM (INT64_C(1) << 40)

/* In a file of weights, the metadata key of this prefix and a weight's name
   says that training left it alone, so an object may have it as a constant. */
#define KILN_ABI_FROZEN_PREFIX "kiln.frozen."

/* A weight that starts with no value has an internal bool, whose name is this
   prefix and the weight's. Whatever gives the weight a value sets it. */
#define KILN_ABI_INITIALIZED_PREFIX "kiln.initialized."

/* A device is a GPU, counted from 0, or one of these. The caller's inputs and
   outputs are on the host unless an option of the instance puts them on GPU 0,
   so only the runtime knows what KILN_ABI_CALLER is. */
#define KILN_ABI_HOST (-1)
#define KILN_ABI_CALLER (-2)

/* How an exchange combines the elements of the ranks. The last takes only the
   ranks below this one, and so gives zeros on the first. */
#define KILN_ABI_SUM 0
#define KILN_ABI_MAX 1
#define KILN_ABI_MIN 2
#define KILN_ABI_SUM_OF_LOWER 3

struct kiln_model;
struct kiln_abi_services;
struct kiln_group_host;

/* The start of every instance: a kiln_instance pointer points to one. */
typedef struct kiln_abi_context {
  const struct kiln_abi_services *services;
  /* The data of each of the model's variables, aligned as the workspace is. */
  void *const *variables;

  /* Since version 2. */

  /* The address, on its GPU, of each constant of the model's kiln_abi_gpu. */
  void *const *gpu_constants;

  /* Since version 4. */

  /* The first byte of the model's weights file, if it has one. */
  const char *weights;
} kiln_abi_context;

/* Does the items [begin, end) of a kernel. Items are independent. */
typedef void (*kiln_abi_task)(const void *arguments, int64_t begin,
                              int64_t end);

/* A tensor on the host that an exchange combines in place. */
typedef struct kiln_abi_exchanged {
  void *data;
  int64_t count;
  int64_t type; /* KILN_FLOAT32, KILN_FLOAT64 or KILN_INT64 */
  int64_t combiner;
} kiln_abi_exchanged;

/* All that an object may ask of the runtime. */
typedef struct kiln_abi_services {
  int64_t version;

  /* As kiln_call, for the typed functions in a generated header. Fails if the
     instance is not one of `model`. */
  int (*call)(kiln_abi_context *context, const struct kiln_model *model,
              int64_t entry, const int64_t *dims, const void *const *inputs,
              void *const *outputs);

  /* Runs `task` over the items [0, count), and returns when all are done.
     Fewer than `grain` items are not worth handing to another thread. */
  void (*parallel_for)(kiln_abi_context *context, kiln_abi_task task,
                       const void *arguments, int64_t count, int64_t grain);

  /* Records a failed check of the source node `node` (which may be empty) and
     returns the status to fail with. In `message`, "{N}" stands for details[N]
     and "{{" for "{". */
  int (*fail)(kiln_abi_context *context, const char *node, const char *message,
              const int64_t *details, int64_t detail_count);

  /* Sets `*data` to at least `bytes` of memory, aligned as the workspace is,
     for a tensor whose size depends on data. Each `slot`, counted from 0, keeps
     its memory from call to call, and loses its contents when it grows. Returns
     a status; a size that overflowed is INT64_MAX. */
  int (*reserve)(kiln_abi_context *context, int64_t slot, int64_t bytes,
                 void **data);

  /* Gives output `index`, whose size depends on data, its shape, and sets
     `*data` to where it must be written. Returns a status. */
  int (*size_output)(kiln_abi_context *context, int64_t index,
                     const int64_t *shape, void **data);

  /* Since version 2. A GPU does what it is asked in order, but the runtime may
     start on that as late as the next `recv` to the host, or the end of the
     call. Either of those reports an error of `launch` or `send`. */

  /* As `reserve`, on a GPU, which has its own slots. Work that was asked for
     earlier still sees the memory that it was given. */
  int (*reserve_on_gpu)(kiln_abi_context *context, int64_t gpu, int64_t slot,
                        int64_t bytes, void **data);

  /* Runs kernel number `kernel` in a line of `blocks` blocks, which may be
     none. It takes the `count` 8-byte `arguments`, which are copied. */
  void (*launch)(kiln_abi_context *context, int64_t gpu, int64_t kernel,
                 int64_t blocks, const int64_t *arguments, int64_t count);

  /* Copies within one GPU. */
  void (*copy_on_gpu)(kiln_abi_context *context, int64_t gpu, void *target,
                      const void *source, int64_t bytes);

  /* Starts a copy between two devices, after all that either has been asked to
     do so far. Until the `recv` of the same `channel`, nothing writes `source`
     or touches `target`. Each `send` has one `recv` unless the call fails, and
     channels are counted from 0 in each entry. */
  void (*send)(kiln_abi_context *context, int64_t channel,
               int64_t target_device, void *target, int64_t source_device,
               const void *source, int64_t bytes);

  /* Puts all that follows, on both devices, after that copy. Returns a status.
   */
  int (*recv)(kiln_abi_context *context, int64_t channel);

  /* A model with a kiln_abi_profile calls these around the work of each row.
     They do not nest. */
  void (*begin_row)(kiln_abi_context *context);
  void (*end_row)(kiln_abi_context *context, int64_t row, int64_t flops,
                  int64_t bytes);

  /* Since version 4. Every rank of a group makes the same calls of these, in
     the same order, up to a failure. Without a group an instance is the only
     rank. They return a status, which may be for another rank's failure. */

  /* Starts to combine `tensors`, an array that is copied, with those of the
     other ranks. Nothing touches their data until the `wait_exchange` of the
     same `channel`. Channels are counted from 0 in each entry. */
  int (*start_exchange)(kiln_abi_context *context, int64_t channel,
                        const kiln_abi_exchanged *tensors, int64_t count);
  int (*wait_exchange)(kiln_abi_context *context, int64_t channel);

  /* Succeeds once every rank has come this far. An entry that exchanges calls
     it once: after all that can fail, and before it writes any variable. */
  int (*agree)(kiln_abi_context *context);

  /* For the library that makes groups, not for objects. */
  const struct kiln_group_host *group_host;
} kiln_abi_services;

/* An input, output or variable. */
typedef struct kiln_abi_tensor {
  const char *name;
  int64_t type; /* a kiln_type */
  int64_t rank;
  const int64_t *shape;          /* -1 where the size is not a constant */
  const char *const *shape_text; /* each size as text: "384", "4*seq" */
  /* 1 for an output with a size that depends on data. `run` ignores its
     pointer, and calls `size_output`. */
  int64_t is_sized_by_data;

  /* Since version 2. */

  /* Where a variable lives. For an input or output, KILN_ABI_CALLER if the code
     only hands it to `send` under that device, and KILN_ABI_HOST if the code
     needs it in the host's memory. */
  int64_t device;
} kiln_abi_tensor;

typedef struct kiln_abi_variable {
  const kiln_abi_tensor *tensor;
  /* The first value is these bytes, repeated until they fill the tensor. */
  const void *initial;
  int64_t initial_bytes;
  /* 1 for the state of an optimizer or random generator, 0 for a weight. */
  int64_t is_internal;
} kiln_abi_variable;

typedef struct kiln_abi_entry {
  const char *name;
  int64_t dim_count;
  const char *const *dim_names;
  int64_t input_count;
  const kiln_abi_tensor *const *inputs;
  int64_t output_count;
  const kiln_abi_tensor *const *outputs;

  /* Checks the open dimensions, each already in [0, KILN_ABI_MAX_DIM], against
     the model. Then writes to `sizes` the bytes of workspace needed, the shape
     of each input, and the shape of each output, with -1 for a size that
     depends on data. Returns a status. */
  int (*plan)(kiln_abi_context *context, const int64_t *dims, int64_t *sizes);

  /* Runs with dimensions that `plan` accepted. Only the pointer of an empty
     tensor or workspace may be null. Returns a status. */
  int (*run)(kiln_abi_context *context, const int64_t *dims,
             const void *const *inputs, void *const *outputs, void *workspace);

  /* Since version 4. */

  /* 0 unless the entry exchanges tensors. Then a digest of its code and
     constants, which must be the same on every rank. */
  int64_t fingerprint;
} kiln_abi_entry;

typedef struct kiln_abi_gpu_kernel {
  const char *name;
  /* In a block, which is a line. */
  int64_t threads;
  /* The shared memory that a launch must ask for, beyond what is static. */
  int64_t shared_bytes;
} kiln_abi_gpu_kernel;

typedef struct kiln_abi_gpu_constant {
  int64_t gpu;
  const void *data;
  int64_t bytes;
} kiln_abi_gpu_constant;

/* What a model needs of GPUs. Memory there is aligned to 256 bytes. */
typedef struct kiln_abi_gpu {
  /* The library to open as the driver, unless KILN_CUDA_DRIVER names one. */
  const char *driver;
  /* What that driver loads as a module: PTX, or the emulator's own form. */
  const void *image;
  /* The least that will do, as the driver counts: 11000 for CUDA 11.0, and 80
     for compute capability 8.0. */
  int64_t driver_version;
  int64_t compute_capability;
  /* One more than the highest GPU that the code names. */
  int64_t gpu_count;
  /* 1 if each of those must be a GPU of its own. Otherwise they are taken
     modulo the number that the machine has. */
  int64_t is_strict;
  int64_t kernel_count;
  const kiln_abi_gpu_kernel *const *kernels;
  int64_t constant_count;
  const kiln_abi_gpu_constant *const *constants;
} kiln_abi_gpu;

/* The text of a kiln_kernel_profile. */
typedef struct kiln_abi_profile_row {
  const char *entry;
  const char *kernel;
  const char *shape;
  const char *nodes;
} kiln_abi_profile_row;

typedef struct kiln_abi_profile {
  int64_t row_count;
  const kiln_abi_profile_row *const *rows;
} kiln_abi_profile;

#define KILN_ABI_WEIGHTS_MAGIC INT64_C(0x535447574e4c494b) /* "KILNWGTS" */
#define KILN_ABI_WEIGHTS_VERSION 1
#define KILN_ABI_WEIGHTS_BLOCK (1 << 20)

/* The start of a weights file. Tensors follow, each aligned as the workspace
   is, at offsets that only the object knows. */
typedef struct kiln_abi_weights_header {
  int64_t magic;
  int64_t version;
  /* Of the whole file. */
  int64_t bytes;
  /* What follows the header is cut into blocks of KILN_ABI_WEIGHTS_BLOCK bytes,
     and the rest. This starts at 0, and for each block becomes the XXH64 of 16
     bytes: itself, and the XXH64 of the block. */
  uint64_t checksum;
} kiln_abi_weights_header;

typedef struct kiln_abi_weights {
  /* Where the compiler wrote the file. */
  const char *path;
  /* What the file must start with. */
  const kiln_abi_weights_header *header;
  /* Where the file has the `initial` of each variable and the `data` of each
     kiln_abi_gpu_constant, which are null in the object. */
  const int64_t *variable_offsets;
  const int64_t *gpu_constant_offsets;
} kiln_abi_weights;

struct kiln_model {
  int64_t magic;
  int64_t abi_version;
  const char *name;
  /* The instruction set extensions that the code uses, under LLVM's names and
     separated by commas: "avx,avx2,fma". */
  const char *cpu_features;
  int64_t entry_count;
  const kiln_abi_entry *const *entries;
  int64_t variable_count;
  const kiln_abi_variable *const *variables;

  /* Since version 2. */

  /* Null for a model that runs on the CPU alone. */
  const kiln_abi_gpu *gpu;
  /* Null unless the model was compiled with --profile. */
  const kiln_abi_profile *profile;

  /* Since version 3. */

  /* Null unless the model was compiled for a list of CPUs. Then the CPU that
     this record's code is for, and the record for the next more capable one, or
     null. All have the same name, signatures and variables. */
  const char *cpu_variant;
  const struct kiln_model *next_variant;

  /* Since version 4. */

  /* Null if the weights are in the object. */
  const kiln_abi_weights *weights;
};

#ifdef __cplusplus
}
#endif

#endif /* KILN_ABI_H */
