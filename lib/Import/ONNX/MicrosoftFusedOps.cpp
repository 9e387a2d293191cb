//===- MicrosoftFusedOps.cpp - Variants of the standard ops ---------------===//

#include "MicrosoftOps.h"
#include "OpTable.h"

using namespace kiln;
using namespace kiln::onnx;

/// The node's activation, which has to be one of `known`.
static StringRef getActivation(Node &node, ArrayRef<std::string> known) {
  StringRef name = node.getString("activation");
  if (!llvm::is_contained(known, name))
    fail("the activation is '", name, "', but kiln knows only ",
         listNames(known));
  return name;
}

Binding microsoft::importFusedConv(Node &node) {
  Expr result = onnx::importConv(node).tensor;
  if (node.hasInput(3))
    result = result + conform(node.input(3), result.getShape(), "input Z");
  if (!node.has("activation"))
    return result;

  StringRef name =
      getActivation(node, {"Clip", "HardSigmoid", "HardSwish", "LeakyRelu",
                           "Relu", "Sigmoid", "Tanh"});
  SmallVector<float> given = node.getFloats("activation_params");
  size_t count = name == "Clip" || name == "HardSigmoid" ? 2
                 : name == "LeakyRelu"                   ? 1
                                                         : 0;
  if (count > 0 && given.size() != count)
    fail(name, " needs ", count, " activation_params, but there are ",
         given.size());
  if (name == "Clip")
    return clamp(result, double(given[0]), double(given[1]));
  std::array<std::optional<float>, 3> parameters;
  std::copy_n(given.begin(), count, parameters.begin());
  return applyActivation(node, name, result, parameters);
}

Binding microsoft::importFusedGemm(Node &node) {
  Expr result = onnx::importGemm(node).tensor;
  if (!node.has("activation"))
    return result;
  StringRef name =
      getActivation(node, {"Celu", "Elu", "HardSigmoid", "LeakyRelu", "Relu",
                           "ScaledTanh", "Selu", "Sigmoid", "Softplus",
                           "Softsign", "Tanh", "ThresholdedRelu"});
  auto get = [&](StringRef key) -> std::optional<float> {
    if (!node.has(key))
      return std::nullopt;
    return float(node.getFloat(key, 0));
  };
  return applyActivation(node, name, result,
                         {get("activation_alpha"), get("activation_beta"),
                          get("activation_gamma")});
}

Binding microsoft::importFusedMatMul(Node &node) {
  auto getOperand = [&](int64_t index, StringRef rows, StringRef batch) {
    Expr x = node.input(index);
    if (node.getFlag(batch)) {
      expectRankAtLeast(x, 3, "an operand with " + batch);
      x = moveAxis(x, 0, -2);
    }
    return node.getFlag(rows) && x.getRank() > 1 ? moveAxis(x, -1, -2) : x;
  };
  Expr a = getOperand(0, "transA", "transBatchA");
  Expr result = matmul(a, getOperand(1, "transB", "transBatchB"));
  double alpha = node.getFloat("alpha", 1);
  return alpha == 1 ? result : result * alpha;
}

Binding microsoft::importTransposeMatMul(Node &node) {
  return importFusedMatMul(node);
}

namespace {
/// A node whose image and weights have their channels last, as Conv sees it.
struct ChannelsFirstNode : Node {
  explicit ChannelsFirstNode(const Node &node) : Node(node), original(node) {}

  Expr getOperand(int64_t index) const override {
    Expr x = original.input(index);
    if (index > 1)
      return x;
    expectRankAtLeast(x, 3, "input " + Twine(index));
    return moveAxis(x, -1, 1);
  }

  const Node &original;
};
} // namespace

Binding microsoft::importNhwcConv(Node &node) {
  ChannelsFirstNode conv(node);
  return moveAxis(onnx::importConv(conv).tensor, 1, -1);
}

// These three were ONNX Runtime's before they became standard.

Binding microsoft::importGatherND(Node &node) {
  return onnx::importGatherND(node);
}

Binding microsoft::importGridSample(Node &node) {
  return onnx::importGridSample(node);
}

Binding microsoft::importTrilu(Node &node) { return onnx::importTrilu(node); }
