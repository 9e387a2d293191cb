//===- CustomOps.cpp - Nodes whose op the user defines --------------------===//

#include "CustomOps.h"

#include "kiln/Builder/CustomOps.h"

using namespace kiln;
using namespace kiln::onnx;

std::string onnx::getQualifiedOp(const proto::Node &source) {
  return isStandardDomain(source.domain())
             ? source.op_type()
             : source.domain() + "." + source.op_type();
}

bool onnx::isCustom(MLIRContext *context, const proto::Node &source) {
  return CustomOps::find(context, getQualifiedOp(source)) != nullptr;
}

static std::optional<Tensor> getValue(const proto::Attribute &attribute,
                                      StringRef name, const Node &node) {
  enum Kind : uint8_t { Float = 1, Int, String, Dense, Floats = 6, Ints };
  switch (attribute.type()) {
  case Float:
    return Tensor::scalar(DType::F32, attribute.f());
  case Int:
    return Tensor::fromValues<int64_t>(DType::I64, {}, attribute.i());
  case String:
    return makeStringAttribute(attribute.s());
  case Dense:
    return node.getTensor(name);
  case Floats:
    return Tensor::fromValues<float>(DType::F32, attribute.floats_size(),
                                     node.getFloats(name));
  case Ints:
    return Tensor::fromValues<int64_t>(DType::I64, attribute.ints_size(),
                                       node.getInts(name));
  default:
    return std::nullopt;
  }
}

void onnx::importCustom(const proto::Node &source, const Attributes &attributes,
                        Node &node) {
  CustomAttributes values;
  for (const auto &[name, attribute] : attributes)
    if (!name.starts_with("__"))
      values[name.str()] = getValue(*attribute, name, node);
  // Optional inputs that are left out at the end may be listed with no name.
  int64_t count = node.getNumInputs();
  while (count > 0 && !node.hasInput(count - 1))
    --count;
  Exprs inputs;
  for (int64_t index : llvm::seq(count))
    inputs.push_back(node.input(index));

  Builder &builder = node.getBuilder();
  std::string op = getQualifiedOp(source);
  Exprs results = CustomOps::find(builder.getModule().getContext(), op)
                      ->apply(builder, op, inputs, values)
                      .values;
  for (int64_t index : llvm::seq(node.getNumOutputs())) {
    if (index < std::ssize(results))
      node.setOutput(index, results[index]);
    else if (node.getUse(index) != OutputUse::Absent)
      fail("it has ", node.getNumOutputs(),
           " outputs, but the custom op's signature gives ", results.size());
  }
}
