//===- TFCompile.cpp - kiln tfcompile -------------------------------------===//

#include "Commands.h"
#include "Options.h"
#include "SourceFiles.h"
#include "kiln/Driver/Arguments.h"
#include "kiln/Driver/Model.h"
#include "kiln/Emit/ClassHeader.h"
#include "kiln/Emit/Interface.h"
#include "kiln/Emit/WeightsFile.h"
#include "kiln/Import/TF/CompileConfig.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/LLVMContext.h"

using namespace kiln;
using Item = CompileConfig::Item;

static Expected<ModelOptions> getOptions(const CompileConfig &config) {
  ModelOptions options;
  for (const Item &feed : config.feeds) {
    if (!options.shapes.emplace(feed.tensor, ArrayRef(*feed.shape)).second)
      return makeError("the config feeds " + quote(feed.tensor) + " twice");
    options.inputs.push_back(feed.tensor);
  }
  for (const Item &fetch : config.fetches)
    if (!llvm::is_contained(options.outputs, fetch.tensor))
      options.outputs.push_back(fetch.tensor);
  // The class holds the values, and copies them in for each call.
  for (const Item &variable : config.variables) {
    if (!options.weights
             .try_emplace(variable.tensor, *variable.type, *variable.shape)
             .second)
      return makeError("the config lists the variable " +
                       quote(variable.tensor) + " twice");
    options.mutables.push_back(variable.tensor);
  }
  return options;
}

/// Finds each of `items` among `tensors`, which must be as the config says.
static Error addBuffers(ArrayRef<Item> items, ArrayRef<TensorSpec> tensors,
                        StringRef role,
                        SmallVectorImpl<ClassSpec::Buffer> &buffers) {
  for (const Item &item : items) {
    Expected<size_t> position = findTensor(tensors, item.tensor, role);
    if (!position)
      return position.takeError();
    const TensorSpec &tensor = tensors[*position];
    auto shape = asConstants(tensor.shape);
    if (!shape)
      return makeError("the size of " + quote(item.tensor) +
                       " depends on data, and the class needs fixed ones; use "
                       "`kiln compile`");
    if (item.type.value_or(tensor.type) != tensor.type ||
        (item.shape && ArrayRef(*item.shape) != ArrayRef(*shape)))
      return makeError("the config has " + quote(item.tensor) + " as " +
                       describeTensor(item.type.value_or(tensor.type),
                                      item.shape ? ArrayRef(*item.shape)
                                                 : ArrayRef(*shape)) +
                       ", but it is " + describeTensor(tensor.type, *shape));
    buffers.push_back({item.name, item.tensor, tensor.type,
                       SmallVector<int64_t>(ArrayRef(*shape)), *position});
  }
  return Error::success();
}

static Expected<ClassSpec> describeClass(const CommandLine &line,
                                         const CompileConfig &config,
                                         Model &model) {
  ClassSpec spec;
  const Signature &entry = model.getSignature();
  if (entry.inputs.size() > config.feeds.size())
    return makeError("the fetches need the placeholder " +
                     quote(entry.inputs.back().name) +
                     "; add a feed for it to the config");
  if (Error error = addBuffers(config.feeds, entry.inputs, "input", spec.feeds))
    return error;
  if (Error error =
          addBuffers(config.fetches, entry.outputs, "output", spec.fetches))
    return error;
  for (const Item &item : config.variables) {
    if (item.isReadOnly && model.isWritten(item.tensor))
      return makeError("the config has the variable " + quote(item.tensor) +
                       " as readonly, but the graph writes it");
    spec.variables.push_back({item.name.empty() ? item.tensor : item.name,
                              item.tensor, *item.type, *item.shape, 0,
                              item.isReadOnly});
  }
  spec.className = line.get(Flag::CppClass);
  spec.modelName = line.has(Flag::Name)
                       ? line.get(Flag::Name).str()
                       : getDefaultModelName("tfcompile_" + spec.className);
  if (Error error = checkClassNames(spec))
    return error;
  if (Error error = checkModelName(spec.modelName))
    return error;
  return spec;
}

static Error writeFiles(const CommandLine &line, const ClassSpec &spec,
                        const Target &target, Model &model,
                        OutputFiles &files) {
  Expected<OutputFile &> header = addOutput(
      files, line, Flag::OutHeader,
      line.has(Flag::OutHeader) ? line.get(Flag::OutHeader) : "out.h");
  if (!header)
    return header.takeError();
  if (Error error =
          header->write([&](raw_ostream &os) { writeClassHeader(spec, os); }))
    return error;
  StringRef path =
      line.has(Flag::OutObject) ? line.get(Flag::OutObject) : "out_model.o";
  Expected<OutputFile &> object = addOutput(files, line, Flag::OutObject, path);
  if (!object)
    return object.takeError();
  WeightsFile weights(files, *object, path);
  if (Error error = model.writeCode(target, spec.modelName, CodeFormat::Object,
                                    *object, weights))
    return error;
  if (!line.has(Flag::OutMetadata))
    return Error::success();

  Expected<OutputFile &> metadata =
      addOutput(files, line, Flag::OutMetadata, line.get(Flag::OutMetadata));
  if (!metadata)
    return metadata.takeError();
  llvm::LLVMContext context;
  llvm::Module empty("metadata", context);
  empty.setTargetTriple(llvm::Triple(target.triple));
  return metadata->write([&](llvm::raw_pwrite_stream &os) {
    writeCode(empty, target, CodeFormat::Object, os);
  });
}

static void printFetchNodes(const CompileConfig &config) {
  llvm::SetVector<StringRef> nodes;
  for (const Item &fetch : config.fetches)
    nodes.insert(StringRef(fetch.tensor).split(':').first);
  llvm::outs() << llvm::join(nodes, ",");
}

Error kiln::tfcompileCommand(const CommandLine &line) {
  for (Flag flag : {Flag::Config, Flag::Graph, Flag::CppClass})
    if (!line.has(flag) &&
        (flag == Flag::Config || !line.has(Flag::DumpFetchNodes)))
      return makeError("no " + getSpelling(flag) +
                       " is given; see `kiln tfcompile --help`");
  Expected<CompileConfig> config = readCompileConfig(line.get(Flag::Config));
  if (!config)
    return config.takeError();
  if (line.has(Flag::DumpFetchNodes)) {
    printFetchNodes(*config);
    return Error::success();
  }
  Expected<Target> target = getTarget(line);
  if (!target)
    return target.takeError();
  Expected<ModelOptions> options = getOptions(*config);
  if (!options)
    return options.takeError();
  options->noAsserts = line.has(Flag::NoAsserts);
  options->externalWeights = line.has(Flag::ExternalWeights);
  Expected<std::unique_ptr<Model>> model =
      Model::load(line.get(Flag::Graph), *options);
  if (!model)
    return model.takeError();
  Expected<ClassSpec> spec = describeClass(line, *config, **model);
  if (!spec)
    return spec.takeError();
  OutputFiles files;
  if (Error error = writeFiles(line, *spec, *target, **model, files))
    return error;
  // This ends MLIR's threads, which could take a signal during the commit.
  model->reset();
  return files.commit();
}
