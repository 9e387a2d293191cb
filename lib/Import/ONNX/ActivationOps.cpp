//===- ActivationOps.cpp - Activation functions ---------------------------===//
//
// Each form here stays finite for large inputs, and passes NaN on.
//
//===----------------------------------------------------------------------===//

#include "OpTable.h"
#include "kiln/Builder/Layers.h"

using namespace kiln;
using namespace kiln::onnx;

static Expr hardSigmoid(Expr x, double alpha, double beta) {
  return clamp(x * alpha + beta, 0, 1);
}

static Expr gate(Expr activation, Expr value) {
  return activation * conform(value, activation.getShape(), "input B");
}

Binding onnx::importRelu(Node &node) { return apply<MaxOp>(node.input(0), 0); }

Binding onnx::importSigmoid(Node &node) {
  return apply<SigmoidOp>(node.input(0));
}

Binding onnx::importTanh(Node &node) { return apply<TanhOp>(node.input(0)); }

Binding onnx::importLeakyRelu(Node &node) {
  Expr x = node.input(0);
  return rectify(x, x * node.getFloat("alpha", 0.01f));
}

Binding onnx::importPRelu(Node &node) {
  Expr x = node.input(0);
  return rectify(x, x * node.input(1));
}

Binding onnx::importElu(Node &node) {
  return exponentialUnit(node.input(0), node.getFloat("alpha", 1));
}

Binding onnx::importCelu(Node &node) {
  Expr x = node.input(0);
  double alpha = node.getFloat("alpha", 1);
  return exponentialUnit(x, alpha, alpha);
}

Binding onnx::importSelu(Node &node) {
  Expr x = node.input(0);
  return exponentialUnit(x, node.getFloat("alpha", 1.6732632f)) *
         node.getFloat("gamma", 1.050701f);
}

Binding onnx::importThresholdedRelu(Node &node) {
  Expr x = node.input(0);
  return where(x > node.getFloat("alpha", 1), x, 0);
}

Binding onnx::importShrink(Node &node) {
  Expr x = node.input(0);
  if (!isFloat(x.getDType()))
    x = convert(x, DType::F64);
  double bias = node.getFloat("bias", 0), limit = node.getFloat("lambd", 0.5f);
  Expr rest = where(x > limit, x - bias, 0);
  return where(x < -limit, x + bias, rest);
}

Binding onnx::importHardSigmoid(Node &node) {
  return hardSigmoid(node.input(0), node.getFloat("alpha", 0.2f),
                     node.getFloat("beta", 0.5f));
}

Binding onnx::importHardSwish(Node &node) {
  Expr x = node.input(0);
  return x * hardSigmoid(x, 1.0 / 6, 0.5);
}

Binding onnx::importSoftplus(Node &node) { return softplus(node.input(0)); }

Binding onnx::importSoftsign(Node &node) { return softsign(node.input(0)); }

Binding onnx::importMish(Node &node) {
  Expr x = node.input(0);
  return x * apply<TanhOp>(softplus(x));
}

Binding onnx::importSwish(Node &node) {
  Expr x = node.input(0);
  double alpha = node.getFloat("alpha", 1);
  return x * apply<SigmoidOp>(alpha == 1 ? x : x * alpha);
}

Binding onnx::importSwiGLU(Node &node) {
  return gate(importSwish(node).tensor, node.input(1));
}

Binding onnx::importGelu(Node &node) {
  return node.getBuilder().create<GeluOp>(
      node.input(0).getValue(),
      node.getChoice<bool>("approximate", {{"none", false}, {"tanh", true}}));
}

Binding onnx::importGeGLU(Node &node) {
  return gate(importGelu(node).tensor, node.input(1));
}

/// Before opset 13, the softmax family works on all the axes from `axis` on.
static Axes getSoftmaxAxes(Node &node, Expr x) {
  bool isOld = node.getOpset() < 13;
  int64_t axis = x.resolveAxis(node.getInt("axis", isOld ? 1 : -1));
  return axisRange(axis, isOld ? x.getRank() : axis + 1);
}

Binding onnx::importSoftmax(Node &node) {
  Expr x = node.input(0);
  return node.getBuilder().create<SoftmaxOp>(x.getValue(),
                                             getSoftmaxAxes(node, x));
}

Binding onnx::importLogSoftmax(Node &node) {
  Expr x = node.input(0);
  return node.getBuilder().create<LogSoftmaxOp>(x.getValue(),
                                                getSoftmaxAxes(node, x));
}

Binding onnx::importHardmax(Node &node) {
  Expr x = node.input(0);
  Axes axes = getSoftmaxAxes(node, x);
  int64_t axis = axes.front();
  Expr rows = mergeAxes(x, axis, std::ssize(axes));
  Expr best = argReduce(Combiner::Max, rows, axis, /*keepDims=*/true);
  Expr isBest = equal(
      iota(node.getBuilder(), rows.getDim(axis), axis, rows.getRank()), best);
  return view(convert(isBest, x.getDType()), x.getShape());
}

Expr onnx::applyActivation(Node &node, StringRef name, Expr x,
                           std::array<std::optional<float>, 3> parameters) {
  auto [alpha, beta, gamma] = parameters;
  if (name == "Affine")
    return x * double(alpha.value_or(1)) + double(beta.value_or(0));
  if (name == "ScaledTanh")
    return apply<TanhOp>(x * double(beta.value_or(1))) *
           double(alpha.value_or(1));
  std::array<proto::Attribute, 3> storage;
  Attributes attributes;
  for (auto [key, value, attribute] :
       llvm::zip(std::array{"alpha", "beta", "gamma"}, parameters, storage))
    if (value) {
      constexpr int kFloatAttribute = 1;
      attribute.set_type(kFloatAttribute);
      attribute.set_f(*value);
      attributes[key] = &attribute;
    }
  Node call(node.getBuilder(), node.getModel(), node.getOpset(), attributes,
            {x}, {OutputUse::Wanted});
  return findOp(name)->import(call).tensor;
}
