//===- GuardedInstance.cpp - Calls with every buffer guarded --------------===//

#include "GuardedInstance.h"

#include "llvm/ADT/ScopeExit.h"

#include <cstring>

using namespace kiln;
using namespace kiln::check;

/// The instance that is in a call. Services have no other way to find it.
static GuardedInstance *active;

static Error toError(int status) {
  return status == KILN_OK ? Error::success() : makeError(kiln_error());
}

static int64_t countBytes(const kiln_abi_tensor &tensor, const int64_t *shape) {
  return *getCheckedByteSize(static_cast<DType>(tensor.type),
                             ArrayRef(shape, tensor.rank));
}

GuardedInstance::GuardedInstance(const kiln_model &compiled,
                                 const Signature &signature, bool isScattered)
    : realEntry(*compiled.entries[0]), signature(signature),
      isScattered(isScattered), model(compiled), entry(realEntry) {
  entry.run = run;
  model.entries = &entries;
}

Error GuardedInstance::create(int threads) {
  kiln_options *options = nullptr;
  if (Error error = toError(kiln_options_create(&options)))
    return error;
  llvm::scope_exit release([&] { kiln_options_destroy(options); });
  if (Error error = toError(kiln_options_set_threads(options, threads)))
    return error;
  return toError(kiln_create(&model, options, &instance));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

void *GuardedInstance::allocate(int64_t device, int64_t bytes) {
  if (device == KILN_ABI_HOST)
    return blocks.emplace_back(bytes, side).getData();
  // A slot that has never been used gets just what it asks for. A failure stays
  // with the call, which reports it.
  void *data = nullptr;
  runtime->reserve_on_gpu(context, device, nextGPUSlot++, bytes, &data);
  return data;
}

void GuardedInstance::copy(int64_t device, void *target, const void *source,
                           int64_t bytes) {
  if (device != KILN_ABI_HOST)
    runtime->copy_on_gpu(context, device, target, source, bytes);
  else if (bytes > 0)
    std::memcpy(target, source, bytes);
}

void *GuardedInstance::lend(int64_t device, const void *data, int64_t bytes) {
  void *loan = allocate(device, bytes);
  copy(device, loan, data, bytes);
  if (device == KILN_ABI_HOST)
    loans.emplace_back(ArrayRef(static_cast<const char *>(data), bytes),
                       static_cast<const char *>(loan));
  return loan;
}

void *GuardedInstance::move(int64_t device, void *data, int64_t bytes,
                            bool isConstant) {
  void *&address = moved[{data, bytes}];
  if (!address)
    address = isConstant ? lend(device, data, bytes) : allocate(device, bytes);
  return address;
}

int GuardedInstance::sizeOutput(int64_t index, const int64_t *shape,
                                void **data) {
  if (int status = runtime->size_output(context, index, shape, data))
    return status;
  int64_t bytes = countBytes(*entry.outputs[index], shape);
  auto *guarded = static_cast<char *>(allocate(KILN_ABI_HOST, bytes));
  sizedOutputs[index] = {static_cast<char *>(*data), ArrayRef(guarded, bytes)};
  *data = guarded;
  return KILN_OK;
}

Error GuardedInstance::checkBlocks() const {
  for (const GuardedBlock &block : blocks)
    if (!block.areMarginsIntact())
      return makeError("the code wrote beside a buffer of " +
                       Twine(block.getSize()) + " bytes");
  for (auto [original, loan] : loans)
    if (original != ArrayRef(loan, original.size()))
      return makeError("the code wrote to an input or a constant");
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Between the runtime and the code
//===----------------------------------------------------------------------===//

MovingServices
GuardedInstance::getServices(const kiln_abi_services &real) const {
  using Context = kiln_abi_context *;
  MovingServices services = {real, nullptr};
  services.move = [](Context, int64_t device, void *data, int64_t bytes,
                     int64_t isConstant) {
    return active->isScattered ? active->move(device, data, bytes, isConstant)
                               : data;
  };
  if (!isScattered)
    return services;
  services.abi.reserve = [](Context, int64_t, int64_t bytes,
                            void **data) -> int {
    *data = active->allocate(KILN_ABI_HOST, bytes);
    return KILN_OK;
  };
  services.abi.reserve_on_gpu = [](Context, int64_t gpu, int64_t, int64_t bytes,
                                   void **data) -> int {
    *data = active->allocate(gpu, bytes);
    return KILN_OK;
  };
  services.abi.size_output = [](Context, int64_t index, const int64_t *shape,
                                void **data) {
    return active->sizeOutput(index, shape, data);
  };
  services.abi.parallel_for = [](Context, kiln_abi_task task,
                                 const void *arguments, int64_t count,
                                 int64_t) {
    active->sharedWork = true;
    for (int64_t item : llvm::reverse(llvm::seq(count)))
      task(arguments, item, item + 1);
  };
  return services;
}

int GuardedInstance::run(kiln_abi_context *context, const int64_t *dims,
                         const void *const *inputs, void *const *outputs,
                         void *) {
  GuardedInstance &self = *active;
  const kiln_abi_context real = *context;
  self.context = context;
  self.runtime = real.services;
  MovingServices services = self.getServices(*real.services);
  context->services = &services.abi;

  const kiln_abi_gpu *gpu = self.model.gpu;
  std::vector<void *> variables, constants;
  auto forEachVariable = [&](auto visit) {
    for (int64_t i = 0; self.isScattered && i < self.model.variable_count;
         ++i) {
      const kiln_abi_tensor &tensor = *self.model.variables[i]->tensor;
      visit(i, gpu ? tensor.device : KILN_ABI_HOST,
            countBytes(tensor, tensor.shape));
    }
  };
  forEachVariable([&](int64_t i, int64_t device, int64_t bytes) {
    variables.push_back(self.allocate(device, bytes));
    self.copy(device, variables[i], real.variables[i], bytes);
  });
  for (int64_t i = 0; self.isScattered && gpu && i < gpu->constant_count; ++i)
    constants.push_back(self.lend(gpu->constants[i]->gpu, real.gpu_constants[i],
                                  gpu->constants[i]->bytes));
  if (self.isScattered) {
    context->variables = variables.data();
    context->gpu_constants = constants.data();
  }

  int status =
      self.realEntry.run(context, dims, inputs, outputs,
                         self.allocate(KILN_ABI_HOST, self.workspaceBytes));

  *context = real;
  forEachVariable([&](int64_t i, int64_t device, int64_t bytes) {
    self.copy(device, real.variables[i], variables[i], bytes);
  });
  for (auto [target, written] : llvm::make_second_range(self.sizedOutputs))
    llvm::copy(written, target);
  return status;
}

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

Error GuardedInstance::readVariables(Outcome &outcome) {
  for (const kiln_abi_variable *variable :
       ArrayRef(model.variables, model.variable_count)) {
    const kiln_abi_tensor &tensor = *variable->tensor;
    Tensor &value = outcome.tensors[std::string("@") + tensor.name] = Tensor(
        static_cast<DType>(tensor.type), ArrayRef(tensor.shape, tensor.rank));
    if (Error error = toError(kiln_read_variable(
            instance, tensor.name, static_cast<kiln_type>(tensor.type),
            value.getMutableBytes().data(), value.getNumElements())))
      return error;
  }
  return Error::success();
}

Expected<Outcome> GuardedInstance::call(const Arguments &arguments,
                                        Side chosen) {
  active = this;
  side = chosen;
  llvm::scope_exit release([&] {
    blocks.clear();
    moved.clear();
    loans.clear();
    sizedOutputs.clear();
  });
  const int64_t *dims = arguments.dims.data();
  std::vector<const void *> inputs;
  for (const Tensor &input : arguments.inputs)
    inputs.push_back(lend(KILN_ABI_HOST, input.getBytes().data(),
                          std::ssize(input.getBytes())));

  int status = kiln_workspace_size(instance, 0, dims, &workspaceBytes);
  std::vector<void *> outputs(entry.output_count);
  std::vector<std::vector<int64_t>> shapes(entry.output_count);
  for (int i = 0; status == KILN_OK && i < entry.output_count; ++i) {
    shapes[i].resize(entry.outputs[i]->rank);
    status = kiln_output_shape(instance, 0, dims, i, shapes[i].data());
    if (status == KILN_OK && !entry.outputs[i]->is_sized_by_data)
      outputs[i] = allocate(KILN_ABI_HOST,
                            countBytes(*entry.outputs[i], shapes[i].data()));
  }
  if (status == KILN_OK)
    status = kiln_call(instance, 0, dims, inputs.data(), outputs.data());

  Outcome outcome;
  if (status == KILN_CHECK_FAILED)
    outcome.refusal = kiln_error();
  else if (status != KILN_OK)
    return toError(status);
  if (Error error = checkBlocks())
    return error;
  for (int i = 0; status == KILN_OK && i < entry.output_count; ++i) {
    const void *data = outputs[i];
    const int64_t *shape = shapes[i].data();
    if (!data)
      if (Error error = toError(kiln_output(instance, i, &data, &shape)))
        return error;
    const kiln_abi_tensor &tensor = *entry.outputs[i];
    outcome.tensors[signature.outputs[i].name] = Tensor::fromBytes(
        static_cast<DType>(tensor.type), ArrayRef(shape, tensor.rank),
        ArrayRef(static_cast<const char *>(data), countBytes(tensor, shape)));
  }
  if (Error error = readVariables(outcome))
    return error;
  return outcome;
}
