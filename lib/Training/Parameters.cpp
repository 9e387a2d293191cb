//===- Parameters.cpp - Tells parameters from other weights ---------------===//
//
// An exported model does not say which of its weights were parameters. Names
// tell little, since exporters call a transposed matrix `onnx::MatMul_123` or
// `val_12`, as they do a mask. So this goes mostly by uses and values.
//
//===----------------------------------------------------------------------===//

#include "Parameters.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Quantization.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;

namespace {
/// What a weight is used as.
struct Roles {
  /// The mean or variance of a batch norm.
  bool isStatistic = false;
  /// The operand of a sine or cosine.
  bool isAngle = false;
  /// The scale of a quantized tensor.
  bool isStep = false;
  bool isAdded = false;
  /// A layer's own: a matrix, filter, bias, scale or slope.
  bool isOfLayer = false;
};
} // namespace

static bool isRearrangement(Operation *op) {
  return isView(op) || llvm::isa_and_present<ConvertOp>(op);
}

static Value skipRearrangements(Value value) {
  while (isRearrangement(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether `value` is a product or convolution with as many channels as `bias`
/// has elements. One element added to many channels is an offset, not a bias.
static bool takesBias(Value value, TensorType bias) {
  Value product = skipRearrangements(value);
  if (!llvm::isa_and_present<DotOp, ConvOp>(product.getDefiningOp()))
    return false;
  Dim channels = getRank(product) == 0 ? 1 : getShape(product).back();
  return bias.getRank() > 0 && bias.getNumElements() == channels;
}

/// Whether `product` is the negative side of a PReLU of `x`.
static bool isLeak(MulOp product, Value x) {
  return llvm::any_of(product->getUsers(), [&](Operation *user) {
    return isa<SelectOp>(user) && llvm::is_contained(user->getOperands(), x);
  });
}

static Roles findRoles(const Weight &weight) {
  Roles roles;
  SmallVector<Value> stack = weight.values;
  while (!stack.empty()) {
    for (mlir::OpOperand &use : stack.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      unsigned index = use.getOperandNumber();
      if (isRearrangement(user)) {
        stack.push_back(user->getResult(0));
      } else if (isa<QuantizeOp, DequantizeOp>(user)) {
        roles.isStep |= index == 1;
        roles.isOfLayer |= index == 0;
      } else if (isa<BatchNormOp>(user)) {
        roles.isStatistic |= index >= 3;
        roles.isOfLayer |= index == 1 || index == 2;
      } else if (isa<AddOp>(user)) {
        roles.isAdded = true;
        roles.isOfLayer |= takesBias(user->getOperand(1 - index), weight.type);
      } else if (auto product = dyn_cast<MulOp>(user)) {
        roles.isOfLayer |= weight.type.getRank() > 0 &&
                           isLeak(product, user->getOperand(1 - index));
      } else {
        roles.isAngle |= isa<SinOp, CosOp>(user);
        roles.isOfLayer |= isa<DotOp, ConvOp>(user);
      }
    }
  }
  return roles;
}

static auto getElements(const Tensor &tensor) {
  return llvm::map_range(llvm::seq(tensor.getNumElements()),
                         [&](int64_t i) { return tensor.getAsDouble(i); });
}

/// Attention masks are filled with -10000 or lower.
static bool hasExtremeValue(const Tensor &tensor) {
  return llvm::any_of(getElements(tensor), [](double x) {
    return !std::isfinite(x) || x <= -9984 || x >= 1e9;
  });
}

/// A mask has zeros and one other value. One that is added is well below zero,
/// unlike the bias of a forget gate, which starts as zeros and ones.
static bool isMask(const Tensor &tensor, bool isAdded) {
  auto elements = getElements(tensor);
  auto other = llvm::find_if(elements, [](double x) { return x != 0; });
  if (tensor.isSplat() || other == elements.end())
    return false;
  double fill = *other;
  return (isAdded ? fill <= -10 : fill == 1) &&
         llvm::all_of(elements, [&](double x) { return x == 0 || x == fill; });
}

static double getTolerance(const Tensor &tensor) {
  return isNarrowFloat(tensor.getDType()) ? 4e-3 : 1e-6;
}

/// Whether a table starts f(0), f(1), f(2) down some axis, for f sine or
/// cosine, as the first column of a position table or of rotary angles does.
static bool isSinusoidal(const Tensor &tensor) {
  if (!llvm::all_of(getElements(tensor),
                    [](double x) { return std::fabs(x) <= 1; }))
    return false;
  int64_t stride = 1;
  for (int64_t size : llvm::reverse(tensor.getShape())) {
    for (auto wave : {+[](double x) { return std::sin(x); },
                      +[](double x) { return std::cos(x); }})
      if (size >= 3 && llvm::all_of(llvm::seq<int64_t>(3), [&](int64_t i) {
            return std::fabs(tensor.getAsDouble(i * stride) -
                             wave(double(i))) <= getTolerance(tensor);
          }))
        return true;
    stride *= size;
  }
  return false;
}

/// Whether the elements are 1, r, r^2 and so on, as rotary frequencies are.
static bool isGeometric(const Tensor &tensor) {
  if (tensor.getNumElements() < 3 || tensor.getAsDouble(0) != 1)
    return false;
  double ratio = tensor.getAsDouble(1);
  return ratio > 0 && ratio < 1 &&
         llvm::all_of(
             llvm::seq<int64_t>(2,
                                std::min<int64_t>(tensor.getNumElements(), 4)),
             [&](int64_t i) {
               return std::fabs(tensor.getAsDouble(i) -
                                tensor.getAsDouble(i - 1) * ratio) <=
                      getTolerance(tensor);
             });
}

/// The last word of a name: "var" for "bn1.running_var".
static std::string getLastWord(StringRef name) {
  name.consume_back(":0");
  return name.substr(name.find_last_of("./_") + 1).lower();
}

/// Whether PyTorch's exporter has numbered a value that it computed.
static bool isAnonymous(StringRef name) {
  return name.consume_front("val_") && llvm::all_of(name, llvm::isDigit);
}

StringRef build::explainWhyNoParameter(StringRef name, const Weight &weight) {
  Roles roles = findRoles(weight);
  if (roles.isStatistic)
    return "is a running statistic";
  if (roles.isStep)
    return "is the scale of a quantized tensor";
  if (weight.isTrainable)
    return *weight.isTrainable ? "" : "is not trainable in the model";
  const Tensor *stored = getWeights(weight.type.getContext()).find(name);
  if (weight.isVariable || !stored)
    return "";
  if (stored->getNumElements() == 0)
    return "is empty";
  if (hasExtremeValue(*stored))
    return "holds an infinite or huge value, as a mask does";
  if ((roles.isAngle && stored->getAsDouble(0) == 0 && stored->getRank() > 1) ||
      isSinusoidal(*stored) || isGeometric(*stored))
    return "is a table of positions or frequencies";

  std::string word = getLastWord(name);
  if (roles.isOfLayer)
    return "";
  if (isMask(*stored, roles.isAdded))
    return "holds only zeros and one other value, as a mask does";
  if (llvm::is_contained({"weight", "bias", "gamma", "beta"}, word) &&
      (stored->getRank() > 0 || name.contains('.')))
    return "";
  if (llvm::is_contained({"mean", "var", "variance", "std", "mask"}, word))
    return "is named as a statistic or mask";
  if (stored->getNumElements() == 1 || (isAnonymous(name) && stored->isSplat()))
    return "is a scalar constant";
  return "";
}
