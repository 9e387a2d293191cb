//===- RandomOps.cpp - Ops that draw random numbers -----------------------===//

#include "OpTable.h"
#include "kiln/Builder/Distributions.h"
#include "kiln/Builder/Random.h"

#include <bit>

using namespace kiln;
using namespace kiln::onnx;

/// A node's own seed picks a stream of the model's generator.
static Expr getKey(Node &node, int64_t seed) {
  Builder &builder = node.getBuilder();
  Expr key = drawKey(builder);
  return node.has("seed") ? deriveKey(key, builder.size(seed)) : key;
}

static Expr getKey(Node &node) {
  return getKey(node, std::bit_cast<uint32_t>(float(node.getFloat("seed", 0))));
}

static DType getResultType(Node &node, DType fallback) {
  return node.has("dtype") ? toDType(node.getInt("dtype"), "the result")
                           : fallback;
}

static Shape getShapeAttribute(Node &node) {
  Shape shape(ArrayRef<int64_t>(node.getInts("shape")));
  checkShape(shape);
  return shape;
}

static Expr drawUniform(Node &node, ArrayRef<Dim> shape, DType fallback) {
  double low = node.getFloat("low", 0), high = node.getFloat("high", 1);
  return randomUniform(getKey(node), shape, getResultType(node, fallback)) *
             (high - low) +
         low;
}

static Expr drawNormal(Node &node, ArrayRef<Dim> shape, DType fallback) {
  return randomNormal(getKey(node), shape, getResultType(node, fallback)) *
             node.getFloat("scale", 1) +
         node.getFloat("mean", 0);
}

Binding onnx::importRandomUniform(Node &node) {
  return drawUniform(node, getShapeAttribute(node), DType::F32);
}

Binding onnx::importRandomUniformLike(Node &node) {
  return drawUniform(node, node.input(0).getShape(), node.input(0).getDType());
}

Binding onnx::importRandomNormal(Node &node) {
  return drawNormal(node, getShapeAttribute(node), DType::F32);
}

Binding onnx::importRandomNormalLike(Node &node) {
  return drawNormal(node, node.input(0).getShape(), node.input(0).getDType());
}

Binding onnx::importBernoulli(Node &node) {
  Expr probability = node.input(0);
  return convert(
      randomBernoulli(getKey(node), probability.getShape(), probability),
      getResultType(node, probability.getDType()));
}

Binding onnx::importMultinomial(Node &node) {
  Expr logits = node.input(0);
  Shape shape = {logits.getDim(0), node.getInt("sample_size", 1)};
  checkShape(shape);
  Expr points = randomUniform(getKey(node), shape, DType::F64);
  return convert(pickClasses(logits, points), getResultType(node, DType::I32));
}

/// Dropout's ratio, or nothing if it is known to drop no element.
static Expr getDropRatio(Node &node) {
  Builder &builder = node.getBuilder();
  if (node.getMode() == Mode::Inference || !node.hasInput(2))
    return {};
  Expr isTraining = convert(node.getScalar(2), DType::Bool);
  std::optional<Tensor> mode = builder.tryGetConstant(isTraining);
  if (mode && mode->getAsInteger(0) == 0)
    return {};
  Expr ratio =
      node.hasInput(1) ? node.getScalar(1) : builder.splat({}, DType::F32, 0.5);
  if (!mode)
    ratio = where(isTraining, ratio, 0);

  Message message("the ratio of Dropout must be from 0 to 1");
  std::optional<Tensor> known = builder.tryGetConstant(ratio);
  if (!known)
    builder.check((ratio >= 0) & (ratio <= 1), message);
  else if (known->getAsDouble(0) == 0)
    return {};
  else if (!(known->getAsDouble(0) > 0 && known->getAsDouble(0) <= 1))
    fail(message);
  return ratio;
}

Binding onnx::importDropout(Node &node) {
  Expr x = node.input(0), ratio = getDropRatio(node);
  if (!ratio) {
    DType maskType = node.getOpset() < 10 ? x.getDType() : DType::Bool;
    node.setOutput(1, node.getBuilder().splat(x.getShape(), maskType, 1));
    return x;
  }
  auto [result, mask] = dropout(getKey(node, node.getInt("seed", 0)), x, ratio);
  node.setOutput(1, mask);
  return result;
}
