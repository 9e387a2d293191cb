//===- Node.cpp - What an op's importer sees of a node --------------------===//

#include "Node.h"

using namespace kiln;
using namespace kiln::onnx;

Node::Node(Builder &builder, Model &model, int64_t opset, Attributes attributes,
           SmallVector<Binding, 0> inputs, SmallVector<OutputUse> uses)
    : SourceNode(builder), model(model), opset(opset),
      attributes(std::move(attributes)), inputs(std::move(inputs)),
      outputs(uses.size()), uses(std::move(uses)) {}

Node Node::withInputs(ArrayRef<Expr> tensors,
                      std::optional<int64_t> otherOpset) const {
  return Node(getBuilder(), model, otherOpset.value_or(opset), attributes,
              Bindings(tensors.begin(), tensors.end()), uses);
}

//===----------------------------------------------------------------------===//
// Inputs and outputs
//===----------------------------------------------------------------------===//

bool Node::hasInput(int64_t index) const {
  return index < getNumInputs() && inputs[index];
}

const Binding &Node::getBinding(int64_t index) const {
  if (!hasInput(index))
    fail("input ", index, " is missing");
  return inputs[index];
}

Expr Node::getOperand(int64_t index) const {
  Expr tensor = getBinding(index).tensor;
  if (!tensor)
    fail("input ", index, " must be a tensor, but is ",
         getBinding(index).describe());
  return tensor;
}

SmallVector<Expr> Node::getInputs() const {
  SmallVector<Expr> tensors = {input(0)};
  for (int64_t index : axisRange(1, getNumInputs()))
    tensors.push_back(input(index));
  return tensors;
}

std::optional<Shape> Node::getDimsOperand(StringRef name, int64_t index) const {
  if (has(name))
    return Shape(ArrayRef(getInts(name)));
  return hasInput(index) ? std::optional(getDims(index, name)) : std::nullopt;
}

std::optional<Axes> Node::getAxesOperand(int64_t index) const {
  if (has("axes"))
    return getInts("axes");
  return hasInput(index) ? std::optional(getNumbers(index, "axes"))
                         : std::nullopt;
}

OutputUse Node::getUse(int64_t index) const {
  return index < getNumOutputs() ? uses[index] : OutputUse::Absent;
}

void Node::setOutput(int64_t index, Binding value) {
  if (index < getNumOutputs())
    outputs[index] = std::move(value);
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

enum class Node::Kind : uint8_t {
  Float = 1,
  Int,
  String,
  Tensor,
  Graph,
  Floats,
  Ints,
  Strings,
  SparseTensor = 11
};

const proto::Attribute *Node::find(StringRef name, Kind kind,
                                   bool isRequired) const {
  const proto::Attribute *attribute = attributes.lookup(name);
  if (!attribute && isRequired)
    fail("the attribute '", name, "' is missing");
  if (attribute && attribute->type() != static_cast<int>(kind))
    fail("the attribute '", name, "' has the wrong type");
  return attribute;
}

int64_t Node::getInt(StringRef name, std::optional<int64_t> fallback) const {
  const proto::Attribute *attribute = find(name, Kind::Int, !fallback);
  return attribute ? attribute->i() : fallback.value_or(0);
}

bool Node::getFlag(StringRef name, bool fallback) const {
  return getInt(name, fallback) != 0;
}

double Node::getFloat(StringRef name, float fallback) const {
  const proto::Attribute *attribute = find(name, Kind::Float, false);
  return attribute ? attribute->f() : fallback;
}

StringRef Node::getString(StringRef name,
                          std::optional<StringRef> fallback) const {
  const proto::Attribute *attribute = find(name, Kind::String, !fallback);
  return attribute ? StringRef(attribute->s()) : fallback.value_or("");
}

SmallVector<int64_t> Node::getInts(StringRef name) const {
  const proto::Attribute *attribute = find(name, Kind::Ints, false);
  return attribute ? llvm::to_vector(attribute->ints())
                   : SmallVector<int64_t>();
}

SmallVector<float> Node::getFloats(StringRef name) const {
  const proto::Attribute *attribute = find(name, Kind::Floats, false);
  return attribute ? llvm::to_vector(attribute->floats())
                   : SmallVector<float>();
}

SmallVector<StringRef> Node::getStrings(StringRef name) const {
  const proto::Attribute *attribute = find(name, Kind::Strings, false);
  return attribute ? llvm::to_vector_of<StringRef>(attribute->strings())
                   : SmallVector<StringRef>();
}

Tensor Node::getTensor(StringRef name) const {
  if (name == "sparse_value")
    return model.read(find(name, Kind::SparseTensor, true)->sparse_tensor());
  return model.read(find(name, Kind::Tensor, true)->t());
}

const proto::Graph &Node::getGraph(StringRef name) const {
  return find(name, Kind::Graph, true)->g();
}
