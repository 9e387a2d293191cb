//===- Weights.cpp - Reading and replacing an ONNX file's weights ---------===//

#include "kiln/Import/ONNX/Weights.h"

#include "Model.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringSet.h"

using namespace kiln;
using namespace kiln::onnx;

/// ONNX's numbers for f32, f16, f64 and bf16.
static constexpr int kFloatTypes[] = {1, 10, 11, 16};

Expected<NamedTensors> kiln::readONNXWeights(StringRef path) try {
  onnx::Model model(path);
  NamedTensors weights;
  for (const proto::Tensor &tensor : model.getGraph().initializer())
    if (tensor.dims_size() &&
        llvm::is_contained(kFloatTypes, tensor.data_type()))
      weights[tensor.name()] = model.getInitializer(tensor.name());
  for (const std::string &name : model.getCopies())
    if (Tensor value = model.getInitializer(name);
        value.getRank() > 0 && isFloat(value.getDType()))
      weights[name] = value;
  return weights;
} catch (const BuildError &error) {
  return makeError(quote(path) + ": " + error.what());
}

static void store(proto::Tensor &tensor, const Tensor &value) {
  tensor.clear_float_data();
  tensor.clear_int32_data();
  tensor.clear_int64_data();
  tensor.clear_double_data();
  tensor.clear_uint64_data();
  tensor.clear_external_data();
  tensor.clear_data_location();
  tensor.set_raw_data(value.getBytes().data(), value.getBytes().size());
}

/// Gives each copy of an initializer its own data, since the two may now
/// differ.
static void storeCopies(onnx::Model &source, proto::Model &file) {
  proto::Graph &graph = *file.mutable_graph();
  llvm::StringMap<const proto::Tensor *> stored;
  for (const proto::Tensor &tensor : graph.initializer())
    stored[tensor.name()] = &tensor;
  llvm::StringSet<> copies(llvm::from_range, source.getCopies());
  Repeated<proto::Node> kept;
  for (proto::Node &node : *graph.mutable_node()) {
    if (node.op_type() != "Identity" || node.input_size() != 1 ||
        node.output_size() != 1 || !stored.contains(node.input(0)) ||
        !copies.erase(node.output(0))) {
      *kept.Add() = std::move(node);
      continue;
    }
    proto::Tensor &copy = *graph.add_initializer();
    copy = *stored.at(node.input(0));
    copy.set_name(node.output(0));
    stored[copy.name()] = &copy;
    // Before this version, each initializer had to be an input too.
    file.set_ir_version(std::max<int64_t>(file.ir_version(), 4));
  }
  *graph.mutable_node() = std::move(kept);
}

namespace {
/// Takes each weight out of `pending` as it finds its place.
struct Rewriter {
  void visit(proto::Tensor &tensor, const std::string &name) {
    if (auto weight = pending.extract(name))
      store(tensor, weight.mapped());
    else if (tensor.data_location() != 0)
      store(tensor, source.read(tensor));
  }

  void visit(Repeated<proto::Node> &nodes) {
    for (proto::Node &node : nodes) {
      bool isConstant = node.op_type() == "Constant" && node.output_size() == 1;
      for (proto::Attribute &attribute : *node.mutable_attribute()) {
        if (attribute.has_t())
          visit(*attribute.mutable_t(), isConstant ? node.output(0) : "");
        if (attribute.has_g())
          visit(*attribute.mutable_g());
      }
    }
  }

  void visit(proto::Graph &graph) {
    for (proto::Tensor &tensor : *graph.mutable_initializer())
      visit(tensor, tensor.name());
    visit(*graph.mutable_node());
  }

  onnx::Model &source;
  NamedTensors pending;
};
} // namespace

Expected<std::string>
kiln::replaceONNXWeights(StringRef path, const NamedTensors &weights) try {
  onnx::Model source(path);
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  proto::Model copy;
  if (!copy.ParseFromArray((*file)->getBufferStart(),
                           static_cast<int>((*file)->getBufferSize())))
    fail("the file is damaged");

  storeCopies(source, copy);
  Rewriter rewriter = {source, weights};
  rewriter.visit(*copy.mutable_graph());
  for (proto::Function &function : *copy.mutable_functions())
    rewriter.visit(*function.mutable_node());
  if (!rewriter.pending.empty())
    fail("the weight ", quote(rewriter.pending.begin()->first),
         " is not a dense tensor of the file; write .safetensors instead");
  if (copy.ByteSizeLong() > INT32_MAX)
    fail("a copy with its weights inside would pass the 2 GiB that an ONNX "
         "file holds; write .safetensors instead");
  return copy.SerializeAsString();
} catch (const BuildError &error) {
  return makeError(quote(path) + ": " + error.what());
}
