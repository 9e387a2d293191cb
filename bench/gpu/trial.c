//===- trial.c - Running one case -----------------------------------------===//

#define _GNU_SOURCE

#include "check.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/// With each set of sizes: kernel by kernel, then into a graph, then from it.
enum { CALL_COUNT = 3 };

const kiln_model *find_model(const check_case *spec) {
  char symbol[sizeof spec->name + sizeof "check__model"];
  snprintf(symbol, sizeof symbol, "check_%s_model", spec->name);
  return dlsym(RTLD_DEFAULT, symbol);
}

static bool uses_device_pointers(const trial *run) {
  return run->spec->on_device && !run->is_recording;
}

tensor make_weight(const trial *run, int variable) {
  tensor weight = make_tensor(kiln_variable_info(run->model, variable), NULL);
  // Matrices and filters keep the variance of what passes through them.
  int64_t fan_in = weight.rank > 2    ? weight.count / weight.shape[0]
                   : weight.rank == 2 ? weight.shape[0]
                                      : 12;
  fill_tensor(&weight, 0, sqrt(3.0 / (double)fan_in), run->spec->limit);
  return weight;
}

static void create_instance(trial *run) {
  set_stage("kiln_create");
  kiln_options *options = NULL;
  require(kiln_options_create(&options));
  if (uses_device_pointers(run)) {
    require(kiln_session_open(&run->session, run->model));
    kiln_cu_device device = 0;
    kiln_cu_context context = NULL;
    CU(run, get_device, &device, 0);
    CU(run, retain_context, &context, device);
    CU(run, push_context, context);
    CU(run, create_stream, &run->stream, KILN_CU_STREAM_NON_BLOCKING);
    require(kiln_options_set_device_pointers(options, 1));
    require(kiln_options_set_stream(options, run->stream));
  }
  require(kiln_create(run->model, options, &run->instance));
  kiln_options_destroy(options);

  set_stage("writing the weights");
  for (int i = 0; i < kiln_variable_count(run->model); ++i) {
    if (!kiln_variable_is_weight(run->model, i))
      continue;
    tensor weight = make_weight(run, i);
    require(kiln_write_variable(run->instance, weight.name, weight.type,
                                weight.data, weight.count));
    free(weight.data);
  }
}

static bool is_sized_by_data(const tensor *output) {
  for (int axis = 0; axis < output->rank; ++axis)
    if (output->shape[axis] < 0)
      return true;
  return false;
}

static void prepare_tensor(trial *run, int index, int call, int limit) {
  tensor *own = &run->tensors[index];
  free(own->data);
  if (own->on_device)
    CU(run, free, own->on_device);
  int64_t shape[MAX_RANK];
  int output = index - run->input_count;
  if (output < 0) {
    require(
        kiln_input_shape(run->instance, run->entry, run->dims, index, shape));
    *own = make_tensor(kiln_input_info(run->model, run->entry, index), shape);
    fill_tensor(own, call + 1, 1, limit);
  } else {
    require(
        kiln_output_shape(run->instance, run->entry, run->dims, output, shape));
    *own = make_tensor(kiln_output_info(run->model, run->entry, output), shape);
  }
  run->pointers[index] = is_sized_by_data(own) ? NULL : own->data;
  if (uses_device_pointers(run) && own->bytes) {
    CU(run, allocate, &own->on_device, own->bytes);
    CU(run, upload, own->on_device, own->data, own->bytes, run->stream);
    CU(run, synchronize_stream, run->stream);
    run->pointers[index] = (void *)(uintptr_t)own->on_device;
  }
}

void prepare_call(trial *run, int call) {
  for (int i = 0; i < run->input_count + run->output_count; ++i)
    prepare_tensor(run, i, call, run->spec->limit);
}

int call_model(trial *run) {
  return kiln_call(run->instance, run->entry, run->dims,
                   (const void *const *)run->pointers,
                   run->pointers + run->input_count);
}

static void check_tensor(trial *run, const tensor *values, double tolerance) {
  if (run->is_recording)
    record_tensor(values, run->expected);
  else
    current->worst =
        fmax(current->worst, compare_tensor(values, run->expected, tolerance));
}

static void check_outputs(trial *run) {
  for (int i = 0; i < run->output_count; ++i) {
    tensor *output = &run->tensors[run->input_count + i];
    if (output->on_device) {
      CU(run, download, output->data, output->on_device, output->bytes,
         run->stream);
      CU(run, synchronize_stream, run->stream);
    } else if (is_sized_by_data(output)) {
      const void *data = NULL;
      const int64_t *shape = NULL;
      require(kiln_output(run->instance, i, &data, &shape));
      free(output->data);
      *output = make_tensor(kiln_output_info(run->model, run->entry, i), shape);
      memcpy(output->data, data, output->bytes);
    }
    check_tensor(run, output, run->spec->tolerance);
  }
}

static void check_variables(trial *run) {
  set_stage("the variables after the last call");
  for (int i = 0; i < kiln_variable_count(run->model); ++i) {
    tensor value = make_tensor(kiln_variable_info(run->model, i), NULL);
    require(kiln_read_variable(run->instance, value.name, value.type,
                               value.data, value.count));
    check_tensor(run, &value, run->spec->variable_tolerance);
    free(value.data);
  }
}

/// Makes a call whose indices are out of range.
static void break_check(trial *run) {
  for (int i = 0; i < run->input_count + run->output_count; ++i)
    prepare_tensor(run, i, 0, 1000 * run->spec->limit);
  int status = call_model(run);
  if (status == KILN_OK)
    give_up("a call with indices out of range succeeded");
  if (status != KILN_CHECK_FAILED)
    require(status);
}

static void check_sizes(trial *run, char *sizes) {
  char *next = sizes;
  for (int i = 0; i < kiln_dim_count(run->model, run->entry); ++i)
    run->dims[i] = strtoll(next + (i > 0), &next, 10);
  for (int call = 0; call < CALL_COUNT; ++call) {
    set_stage("call %d with sizes %s", call + 1, sizes);
    if (run->spec->breaks_check)
      break_check(run);
    prepare_call(run, call);
    require(call_model(run));
    check_outputs(run);
    if (current->worst > 1)
      exit(1);
  }
}

/// Ends the process if the model is not on a GPU, or needs more than there are.
static void check_placement(const trial *run) {
  const kiln_abi_gpu *gpu = run->model->gpu;
  if (!gpu || gpu->kernel_count == 0)
    give_up("the compiler put no kernel on a GPU");
  kiln_session session;
  require(kiln_session_open(&session, run->model));
  if (gpu->is_strict && gpu->gpu_count > session.device_count) {
    note("needs %d GPUs", (int)gpu->gpu_count);
    current->verdict = SKIPPED;
    exit(0);
  }
}

void run_case(const check_case *spec, bool is_recording, bool is_emulated) {
  set_stage("starting");
  trial run = {
      .spec = spec, .model = find_model(spec), .is_recording = is_recording};
  char path[sizeof spec->name + sizeof "expected/"];
  snprintf(path, sizeof path, "expected/%s", spec->name);
  if (!run.model)
    give_up("it did not compile; see build.log");
  if (!(run.expected = fopen(path, is_recording ? "wb" : "rb")))
    give_up("it has no expected values; see build.log");
  if (!is_recording)
    check_placement(&run);
  if ((run.entry = kiln_find_entry(run.model, spec->entry)) < 0)
    give_up(kiln_error());
  run.input_count = kiln_input_count(run.model, run.entry);
  run.output_count = kiln_output_count(run.model, run.entry);
  if (run.input_count + run.output_count > MAX_TENSORS ||
      kiln_dim_count(run.model, run.entry) > MAX_DIMS)
    give_up("it has too many tensors or dimensions");
  create_instance(&run);

  char dims[sizeof spec->dims];
  memcpy(dims, spec->dims, sizeof dims);
  for (char *rest = dims; rest;)
    check_sizes(&run, strsep(&rest, "/"));
  check_variables(&run);
  if (current->worst > 1)
    exit(1);
  if (spec->work > 0 && !is_recording)
    time_case(&run, is_emulated);

  set_stage("kiln_destroy");
  kiln_destroy(run.instance);
  if (fclose(run.expected) != 0)
    give_up("cannot write the expected values");
  current->verdict = PASSED;
}
