//===- Descriptor.cpp - What the runtime reads from an object -------------===//
//
// The records are those of kiln/abi.h. Every field there is 8 bytes wide, so a
// record is just its fields in order.
//
//===----------------------------------------------------------------------===//

#include "kiln/Emit/Interface.h"
#include "kiln/Emit/WeightsFile.h"
#include "kiln/abi.h"
#include "kiln/runtime.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/IRBuilder.h"

#include <cstddef>
#include <utility>

using namespace kiln;
using llvm::Constant;
using llvm::GlobalValue;

namespace {
class DescriptorBuilder {
public:
  DescriptorBuilder(llvm::Module &module, GPUProgram *gpu, WeightsFile *file)
      : module(module), gpu(gpu), file(file), builder(module.getContext()) {}

  llvm::GlobalVariable *
  describeModel(StringRef name, ArrayRef<Signature> entries,
                MutableArrayRef<VariableSpec> variables, const Target &target,
                const std::optional<ProfileRows> &profile);

private:
  Constant *describeEntry(const Signature &entry);
  Constant *describeVariable(VariableSpec &variable, int64_t index);
  Constant *describeTensor(const TensorSpec &tensor, int64_t device,
                           bool sizedByData = false);
  Constant *describeGPU(const GPUTarget &target);
  Constant *describeProfile(const ProfileRows &rows);
  Constant *describeWeights();

  /// The host program of an entry that exchanges tensors leaves this.
  int64_t getFingerprint(const Signature &entry) {
    auto *global = module.getNamedGlobal(entry.name + ".fingerprint");
    return global ? cast<llvm::ConstantInt>(global->getInitializer())
                        ->getSExtValue()
                  : 0;
  }

  Constant *number(int64_t value) { return builder.getInt64(value); }
  Constant *count(size_t value) { return builder.getInt64(value); }
  Constant *text(StringRef value) {
    return builder.CreateGlobalString(value, "text", 0, &module);
  }

  llvm::GlobalVariable *define(Constant *value, StringRef name) {
    auto *global =
        new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                 GlobalValue::PrivateLinkage, value, name);
    global->setAlignment(llvm::Align(sizeof(int64_t)));
    return global;
  }

  Constant *bytesOf(const Tensor &value, StringRef name) {
    ArrayRef<char> bytes = value.getBytes();
    return define(
        llvm::ConstantDataArray::getRaw(StringRef(bytes.data(), bytes.size()),
                                        bytes.size(), builder.getInt8Ty()),
        name);
  }

  /// The address of a record or array with these fields.
  llvm::GlobalVariable *record(ArrayRef<Constant *> fields) {
    return define(llvm::ConstantStruct::getAnon(module.getContext(), fields),
                  "descriptor");
  }

  template <typename Range, typename Function>
  Constant *array(Range &&items, Function describe) {
    SmallVector<Constant *> fields;
    for (auto &item : items)
      fields.push_back(describe(item));
    return record(fields);
  }

  llvm::Module &module;
  GPUProgram *gpu;
  WeightsFile *file;
  /// In `file`.
  SmallVector<Constant *> variableOffsets, gpuOffsets;
  llvm::IRBuilder<> builder;
};
} // namespace

Constant *DescriptorBuilder::describeTensor(const TensorSpec &tensor,
                                            int64_t device, bool sizedByData) {
  auto size = [&](Dim dim) { return number(dim.asConstant().value_or(-1)); };
  // A lone symbol is not quoted, so that it equals one of `dim_names`.
  auto sizeText = [&](Dim dim) {
    return text(dim.asSymbol().value_or(dim.str()));
  };
  return record({text(tensor.name), number(static_cast<int64_t>(tensor.type)),
                 count(tensor.shape.size()), array(tensor.shape, size),
                 array(tensor.shape, sizeText), number(sizedByData),
                 number(device)});
}

Constant *DescriptorBuilder::describeVariable(VariableSpec &variable,
                                              int64_t index) {
  Tensor initial = std::exchange(variable.initial, {});
  Device device = gpu ? gpu->layout.variables.lookup_or(index, kHost) : kHost;
  if (file)
    variableOffsets.push_back(number(file->add(initial)));
  return record({describeTensor(variable.tensor, device),
                 file ? number(0) : bytesOf(initial, "initial"),
                 count(initial.getBytes().size()),
                 number(variable.isInternal)});
}

Constant *DescriptorBuilder::describeGPU(const GPUTarget &target) {
  auto kernel = [&](const DeviceKernel &kernel) {
    return record({text(kernel.name), number(kernel.threads),
                   number(kernel.sharedBytes)});
  };
  // A weight that two GPUs need is in the object once.
  llvm::StringMap<Constant *> weights;
  auto constant = [&](DeviceLayout::Constant &constant) {
    Tensor value = std::exchange(constant.value, {});
    Constant *&data = weights[constant.key];
    if (file)
      gpuOffsets.push_back(number(file->add(value)));
    if (!data)
      data = file ? number(0) : bytesOf(value, "weight");
    return record({number(constant.gpu), data, count(value.getBytes().size())});
  };
  DeviceLayout &layout = gpu->layout;
  return record({text(gpu->driver), gpu->image, number(target.driverVersion),
                 number(target.computeCapability), number(layout.gpuCount),
                 number(layout.isStrict), count(gpu->kernels.size()),
                 array(gpu->kernels, kernel), count(layout.constants.size()),
                 array(layout.constants, constant)});
}

Constant *DescriptorBuilder::describeProfile(const ProfileRows &rows) {
  return record({count(rows.size()), array(rows, [&](const ProfileRow &row) {
                   return record({text(row.entry), text(row.kernel),
                                  text(row.shape), text(row.nodes)});
                 })});
}

/// It must follow the variables and the GPU.
Constant *DescriptorBuilder::describeWeights() {
  return record({text(file->getPath()), &WeightsFile::declareHeader(module),
                 record(variableOffsets), record(gpuOffsets)});
}

Constant *DescriptorBuilder::describeEntry(const Signature &entry) {
  size_t argument = 0;
  auto tensor = [&](const TensorSpec &spec) {
    bool isAnywhere =
        gpu && gpu->layout.isOnlyTransferred.at(entry.name)[argument++];
    return describeTensor(spec, isAnywhere ? KILN_ABI_CALLER : KILN_ABI_HOST,
                          isSizedByData(entry, spec));
  };
  llvm::Function *plan = module.getFunction(entry.name + ".plan");
  llvm::Function *run = module.getFunction(entry.name + ".run");
  assert(plan && run && "the entry was not translated");
  return record({text(entry.name), count(entry.dims.size()),
                 array(entry.dims, [&](StringRef dim) { return text(dim); }),
                 count(entry.inputs.size()), array(entry.inputs, tensor),
                 count(entry.outputs.size()), array(entry.outputs, tensor),
                 plan, run, number(getFingerprint(entry))});
}

llvm::GlobalVariable *
DescriptorBuilder::describeModel(StringRef name, ArrayRef<Signature> entries,
                                 MutableArrayRef<VariableSpec> variables,
                                 const Target &target,
                                 const std::optional<ProfileRows> &profile) {
  auto variable = [&](VariableSpec &spec) {
    return describeVariable(spec, &spec - variables.begin());
  };
  auto entry = [&](const Signature &entry) { return describeEntry(entry); };
  // A program that links a shared library copies as much of the descriptor as
  // there was then. The spare room lets it load one from a later release.
  constexpr uint64_t kRoom = 256;
  static_assert(sizeof(kiln_model) <= kRoom);
  Constant *spare = Constant::getNullValue(
      llvm::ArrayType::get(builder.getInt8Ty(), kRoom - sizeof(kiln_model)));
  // Older runtimes take an object that uses nothing newer than they are.
  int64_t version = file ? 4 : 2;
  for (const Signature &signature : entries)
    version = getFingerprint(signature) ? 4 : version;
  return record({number(KILN_ABI_MAGIC), number(version), text(name),
                 text(llvm::join(target.features, ",")), count(entries.size()),
                 array(entries, entry), count(variables.size()),
                 array(variables, variable),
                 gpu ? describeGPU(*target.gpu) : number(0),
                 profile ? describeProfile(*profile) : number(0),
                 /*cpu_variant=*/number(0), /*next_variant=*/number(0),
                 file ? describeWeights() : number(0), spare});
}

/// Makes `global` the public symbol `name`.
static void publish(GlobalValue &global, const std::string &name) {
  if (GlobalValue *other = global.getParent()->getNamedValue(name))
    other->setName(name + ".internal");
  global.setName(name);
  global.setLinkage(GlobalValue::ExternalLinkage);
  global.setDSOLocal(false);
}

static llvm::Value *packArray(llvm::IRBuilder<> &builder, llvm::Type *type,
                              MutableArrayRef<llvm::Argument> values) {
  llvm::Value *array = builder.CreateAlloca(
      llvm::ArrayType::get(type, std::max<size_t>(values.size(), 1)));
  for (auto [i, value] : llvm::enumerate(values))
    builder.CreateStore(&value, builder.CreateConstGEP1_64(type, array, i));
  return array;
}

/// Makes the function that passes its arguments, in arrays, to the runtime.
static llvm::Function *createTypedFunction(llvm::GlobalVariable &model,
                                           const Signature &entry,
                                           uint64_t index,
                                           const Target &target) {
  llvm::LLVMContext &context = model.getContext();
  llvm::IRBuilder<> builder(context);
  llvm::Type *pointer = builder.getPtrTy(), *size = builder.getInt64Ty(),
             *status = builder.getInt32Ty();
  SmallVector<llvm::Type *> types = {pointer};
  types.append(entry.dims.size(), size);
  types.append(entry.inputs.size() + entry.outputs.size(), pointer);
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(status, types, /*isVarArg=*/false),
      GlobalValue::InternalLinkage, "", model.getParent());
  function->setDoesNotThrow();
  function->setUWTableKind(llvm::UWTableKind::Default);
  // It may be called after `kiln_create` has refused this CPU.
  function->addFnAttr("target-cpu", target.getBaselineCPU());
  function->addFnAttr("target-features", "");

  auto *start = llvm::BasicBlock::Create(context, "start", function);
  auto *refuse = llvm::BasicBlock::Create(context, "refuse", function);
  auto *forward = llvm::BasicBlock::Create(context, "forward", function);
  builder.SetInsertPoint(start);
  llvm::Value *instance = function->getArg(0);
  MutableArrayRef<llvm::Argument> rest(function->arg_begin() + 1,
                                       function->arg_end());
  llvm::Value *dims =
      packArray(builder, size, rest.take_front(entry.dims.size()));
  llvm::Value *inputs = packArray(
      builder, pointer, rest.slice(entry.dims.size(), entry.inputs.size()));
  llvm::Value *outputs =
      packArray(builder, pointer, rest.take_back(entry.outputs.size()));
  builder.CreateCondBr(builder.CreateIsNull(instance), refuse, forward);

  builder.SetInsertPoint(refuse);
  builder.CreateRet(builder.getInt32(KILN_INVALID_ARGUMENT));

  builder.SetInsertPoint(forward);
  auto loadField = [&](llvm::Value *record, size_t offset) {
    return builder.CreateLoad(
        pointer, builder.CreatePtrAdd(record, builder.getInt64(offset)));
  };
  llvm::Value *services =
      loadField(instance, offsetof(kiln_abi_context, services));
  auto *callType = llvm::FunctionType::get(
      status, {pointer, pointer, size, pointer, pointer, pointer},
      /*isVarArg=*/false);
  builder.CreateRet(builder.CreateCall(
      callType, loadField(services, offsetof(kiln_abi_services, call)),
      {instance, &model, builder.getInt64(index), dims, inputs, outputs}));
  return function;
}

void kiln::addInterface(llvm::Module &module, StringRef name,
                        ArrayRef<Signature> entries, const Target &target,
                        SmallVector<VariableSpec, 0> variables, GPUProgram *gpu,
                        const std::optional<ProfileRows> &profile,
                        WeightsFile *weights) {
  module.setModuleIdentifier(name);
  module.setSourceFileName(name);
  module.setPICLevel(llvm::PICLevel::BigPIC);
  for (GlobalValue &global : module.global_values())
    if (!global.isDeclaration() && !global.hasLocalLinkage() &&
        !global.hasAppendingLinkage())
      global.setLinkage(GlobalValue::InternalLinkage);

  llvm::GlobalVariable *model =
      DescriptorBuilder(module, gpu, weights)
          .describeModel(name, entries, {variables.begin(), variables.end()},
                         target, profile);
  publish(*model, (name + kDescriptorSuffix).str());
  for (auto [index, entry] : llvm::enumerate(entries))
    publish(*createTypedFunction(*model, entry, index, target),
            (name + "_" + entry.name).str());
}
