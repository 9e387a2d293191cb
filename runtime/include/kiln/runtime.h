//===- runtime.h - The C interface to compiled models ---------------------===//
//
// Valid C99 and C++. Functions and enumerators are added here but never changed
// or removed. A function that returns `int` returns a status unless it says
// otherwise. Nothing here prints, aborts or throws.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_H
#define KILN_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define KILN_API __attribute__((visibility("default")))
#else
#define KILN_API
#endif

/// A compiled model: `NAME_model` in the header that `kiln compile` writes.
typedef struct kiln_model kiln_model;

/// A model's variables and working memory. It serves one call at a time;
/// different instances run side by side on different threads.
typedef struct kiln_instance kiln_instance;

/// Settings for kiln_create.
typedef struct kiln_options kiln_options;

/// The description of an input, output or variable. It lives as long as its
/// model.
typedef struct kiln_tensor_info kiln_tensor_info;

/// Statuses. Treat any value but KILN_OK as a failure, since more may be added.
enum {
  KILN_OK = 0,
  /// A null pointer, an index or dimension out of range, or the wrong instance.
  KILN_INVALID_ARGUMENT = 1,
  /// The dimensions or the data broke a rule of the model.
  KILN_CHECK_FAILED = 2,
  KILN_OUT_OF_MEMORY = 3,
  /// The model needs a newer runtime, or something that this machine lacks.
  KILN_UNSUPPORTED = 4,
  /// The instance is in a call on another thread.
  KILN_BUSY = 5,
  /// The system could not read or write a file, as when a disk is full.
  KILN_IO_ERROR = 6,
  /// A file is damaged, or was saved from another model.
  KILN_BAD_FILE = 7,
  /// A GPU or its driver failed. Variables on GPUs may have changed.
  KILN_DEVICE_ERROR = 8
};

/// Element types. A bool is a uint8_t that is 0 or 1; 16-bit floats are passed
/// as uint16_t.
typedef enum kiln_type {
  KILN_NO_TYPE = 0,
  KILN_BOOL = 1,
  KILN_INT8 = 2,
  KILN_INT16 = 3,
  KILN_INT32 = 4,
  KILN_INT64 = 5,
  KILN_UINT8 = 6,
  KILN_UINT16 = 7,
  KILN_UINT32 = 8,
  KILN_UINT64 = 9,
  KILN_FLOAT16 = 10,
  KILN_BFLOAT16 = 11,
  KILN_FLOAT32 = 12,
  KILN_FLOAT64 = 13
} kiln_type;

/// This thread's last error, or "". The thread's next error overwrites it.
KILN_API const char *kiln_error(void);

//===----------------------------------------------------------------------===//
// Instances
//===----------------------------------------------------------------------===//

KILN_API int kiln_options_create(kiln_options **options);
KILN_API void kiln_options_destroy(kiln_options *options);

/// Sets how many threads, the caller's included, may work on a call. The
/// default, 0, means KILN_THREADS, or else the CPUs that the process may use.
KILN_API int kiln_options_set_threads(kiln_options *options, int threads);

/// Makes a model that was compiled for a list of CPUs use the code for `cpu`,
/// one of them. The default, NULL or "", means KILN_CPU_VARIANT, or else the
/// most capable that this machine can run. A model for one CPU ignores this.
KILN_API int kiln_options_set_cpu_variant(kiln_options *options,
                                          const char *cpu);

/// For a model whose weights are in a file beside its code: names that file, or
/// its folder, and no other place is tried. The default, NULL or "", tries
/// KILN_WEIGHTS_PATH, beside the library or program, where the compiler wrote
/// it, and the current folder. While the model has an instance, later ones
/// share that one's file. Any other model ignores this.
KILN_API int kiln_options_set_weights_path(kiln_options *options,
                                           const char *path);

/// Sets which of the machine's GPUs, as CUDA counts them, is the model's GPU 0.
/// Its others follow. The default is 0. A model for the CPU ignores this.
KILN_API int kiln_options_set_gpu(kiln_options *options, int gpu);

/// If `allowed` is not 0, any input or output of a call may be in the memory of
/// that GPU, in its primary context. Kept outputs are still on the host.
KILN_API int kiln_options_set_device_pointers(kiln_options *options,
                                              int allowed);

/// Makes calls run on `stream`, a CUstream or cudaStream_t of that GPU which
/// outlives the instance; NULL is the default stream. A call then reads and
/// writes the GPU's memory in the stream's order, and may return before that is
/// done. It is always done with the host's memory when it returns.
KILN_API int kiln_options_set_stream(kiln_options *options, void *stream);

/// Makes an instance of `model`, or sets `*instance` to NULL and fails.
/// `options` may be NULL, and is not needed afterwards.
KILN_API int kiln_create(const kiln_model *model, const kiln_options *options,
                         kiln_instance **instance);

/// Frees an instance, which may be NULL. No thread of the runtime outlives the
/// last instance.
KILN_API void kiln_destroy(kiln_instance *instance);

/// Returns how many threads may work on a call of `instance`.
KILN_API int kiln_thread_count(const kiln_instance *instance);

/// Returns the CPU whose code `instance` runs, out of the list that its model
/// was compiled for. That is "" if there was no list, and NULL for no instance.
KILN_API const char *kiln_cpu_variant(const kiln_instance *instance);

//===----------------------------------------------------------------------===//
// Calls
//
// `entry` is an index into the model's entries, and `dims` holds a value for
// each of that entry's open dimensions. An array of no items may be NULL.
//===----------------------------------------------------------------------===//

/// Calls an entry, as its function in the generated header does. Tensors are
/// dense, row-major and aligned to their element; outputs overlap nothing. An
/// empty input may be NULL. An output that is NULL is kept for kiln_output, and
/// if `outputs` itself is NULL they all are. One whose size depends on data
/// must be NULL. After a failure the outputs are unspecified, no variable has
/// changed, and the instance is still usable.
KILN_API int kiln_call(kiln_instance *instance, int entry, const int64_t *dims,
                       const void *const *inputs, void *const *outputs);

/// Gives an output that the last call, which must have succeeded, kept in the
/// instance. `*shape` has as many sizes as the output's rank. Both stay valid
/// until the next call, which may still take `*data` as an input. Pass NULL for
/// whichever is not wanted.
KILN_API int kiln_output(kiln_instance *instance, int output, const void **data,
                         const int64_t **shape);

/// Write the shape that an input or output has in a call with `dims`. `shape`
/// has room for the tensor's rank. A size that depends on data is given as -1.
KILN_API int kiln_input_shape(kiln_instance *instance, int entry,
                              const int64_t *dims, int input, int64_t *shape);
KILN_API int kiln_output_shape(kiln_instance *instance, int entry,
                               const int64_t *dims, int output, int64_t *shape);

/// Gives the bytes of workspace that a call with `dims` needs, not counting
/// kept outputs or tensors whose size depends on data.
KILN_API int kiln_workspace_size(kiln_instance *instance, int entry,
                                 const int64_t *dims, int64_t *bytes);

//===----------------------------------------------------------------------===//
// Variables
//
// Each instance has its own: the weights that are trained or were named by
// --mutable, under the model's own names and layouts, and the state of the
// optimizer and of random numbers, under names that start with "kiln.". These
// functions serve between calls, and change nothing when they fail.
//===----------------------------------------------------------------------===//

/// Two scalars of a model with a training step: a float32, and the int64 number
/// of steps taken.
#define KILN_LEARNING_RATE "kiln.learning_rate"
#define KILN_STEP "kiln.step"

/// Copy a variable to or from `data`, which holds `count` elements of `type`.
/// Both must be the variable's own.
KILN_API int kiln_read_variable(kiln_instance *instance, const char *name,
                                kiln_type type, void *data, int64_t count);
KILN_API int kiln_write_variable(kiln_instance *instance, const char *name,
                                 kiln_type type, const void *data,
                                 int64_t count);

/// Sets the learning rate of the training steps to come.
KILN_API int kiln_set_learning_rate(kiln_instance *instance, float rate);

/// Writes every variable to a checkpoint. The file is replaced whole or not at
/// all, even if the disk fills or the program is killed.
KILN_API int kiln_save(kiln_instance *instance, const char *path);

/// As kiln_save, with UTF-8 text of the caller's own in the same file, such as
/// its position in the data. NULL is the same as "".
KILN_API int kiln_save_with_note(kiln_instance *instance, const char *path,
                                 const char *note);

/// As kiln_save, but writes just the weights among the variables, as plain
/// safetensors that `kiln compile --weights` takes.
KILN_API int kiln_save_weights(kiln_instance *instance, const char *path);

/// Sets every variable from a checkpoint, or the weights among them from plain
/// safetensors. Names, types and shapes must match.
KILN_API int kiln_load(kiln_instance *instance, const char *path);

/// Checks a file for damage, and copies its note, or "", with the final NUL to
/// `note`, which has room for `capacity` bytes. Fails if they are too few.
KILN_API int kiln_read_note(const char *path, char *note, size_t capacity);

//===----------------------------------------------------------------------===//
// Profiles
//
// For a model that was compiled with --profile. These serve between calls.
//===----------------------------------------------------------------------===//

/// The totals of one kernel at one place in an entry, since kiln_profile_start.
/// Only the runtime makes one, so fields may be added at the end.
typedef struct kiln_kernel_profile {
  /// The kernel's name, the shape of its result, and the source nodes that it
  /// computes, with ", " between them. All are printable UTF-8.
  const char *entry, *kernel, *shape, *nodes;
  /// More than the number of calls, for a kernel in a loop.
  int64_t runs;
  double seconds;
  /// Floating-point operations, and bytes of its operands and result.
  double flops, bytes;
} kiln_kernel_profile;

/// Forgets any earlier profile, and times each kernel of the calls to come. The
/// first `trace_length` runs of kernels are also kept for a trace.
KILN_API int kiln_profile_start(kiln_instance *instance, int64_t trace_length);

/// Leaves the calls to come out of the profile.
KILN_API int kiln_profile_stop(kiln_instance *instance);

/// Gives the totals of kernel `index`, counted in the order of the program, or
/// NULL after the last. They are valid until the next kiln_profile_start.
KILN_API int kiln_profile_kernel(kiln_instance *instance, int64_t index,
                                 const kiln_kernel_profile **kernel);

/// Writes the trace as JSON that Perfetto opens, whole or not at all.
KILN_API int kiln_profile_save_trace(kiln_instance *instance, const char *path);

//===----------------------------------------------------------------------===//
// What a model holds
//
// These return no status. Given a bad argument they set kiln_error and return
// -1, NULL or KILN_NO_TYPE. Names are the model's own, in UTF-8.
//===----------------------------------------------------------------------===//

KILN_API const char *kiln_model_name(const kiln_model *model);
KILN_API int kiln_entry_count(const kiln_model *model);
KILN_API const char *kiln_entry_name(const kiln_model *model, int entry);

/// Returns the index of the entry called `name`.
KILN_API int kiln_find_entry(const kiln_model *model, const char *name);

/// An entry's open dimensions, inputs and outputs, in the order of a call.
KILN_API int kiln_dim_count(const kiln_model *model, int entry);
KILN_API const char *kiln_dim_name(const kiln_model *model, int entry, int dim);
KILN_API int kiln_input_count(const kiln_model *model, int entry);
KILN_API const kiln_tensor_info *kiln_input_info(const kiln_model *model,
                                                 int entry, int input);
KILN_API int kiln_output_count(const kiln_model *model, int entry);
KILN_API const kiln_tensor_info *kiln_output_info(const kiln_model *model,
                                                  int entry, int output);

KILN_API int kiln_variable_count(const kiln_model *model);
KILN_API const kiln_tensor_info *kiln_variable_info(const kiln_model *model,
                                                    int variable);

/// Returns 1 for one of the model's own weights, and 0 for state that kiln
/// added.
KILN_API int kiln_variable_is_weight(const kiln_model *model, int variable);

/// Returns the index of the variable called `name`.
KILN_API int kiln_find_variable(const kiln_model *model, const char *name);

KILN_API const char *kiln_tensor_name(const kiln_tensor_info *tensor);
KILN_API kiln_type kiln_tensor_type(const kiln_tensor_info *tensor);
KILN_API int kiln_tensor_rank(const kiln_tensor_info *tensor);

/// The size along `axis`, or -1 if it is not a constant.
KILN_API int64_t kiln_tensor_size(const kiln_tensor_info *tensor, int axis);

/// The size along `axis` for people to read: "384", "4*seq".
KILN_API const char *kiln_tensor_size_text(const kiln_tensor_info *tensor,
                                           int axis);

/// The name that NumPy uses ("float32"), and the bytes of one element.
KILN_API const char *kiln_type_name(kiln_type type);
KILN_API int kiln_type_size(kiln_type type);

#ifdef __cplusplus
}
#endif

#endif // KILN_RUNTIME_H
