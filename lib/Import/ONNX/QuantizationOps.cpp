//===- QuantizationOps.cpp - Quantizing, and ops on quantized tensors -----===//

#include "OpTable.h"
#include "QuantizedInputs.h"

using namespace kiln;
using namespace kiln::onnx;

static bool isSingle(Expr parameter) {
  return product(parameter.getShape()) == 1;
}

//===----------------------------------------------------------------------===//
// QuantizeLinear and DequantizeLinear
//===----------------------------------------------------------------------===//

/// Shapes a scale or zero point, which `what` names, to broadcast to `x`.
static Expr spread(Node &node, Expr parameter, Expr x, StringRef what) {
  if (isSingle(parameter))
    return view(parameter, {});
  int64_t axis = x.getRank() == 1 ? 0 : x.resolveAxis(node.getInt("axis", 1));
  int64_t block = node.getInt("block_size", 0);
  if (block < 0 || block > INT32_MAX)
    fail("block_size must be from 0 to ", INT32_MAX, ", but is ", block);
  Dim size = x.getDim(axis);
  if (block == 0)
    return alongAxis(conform(parameter, size, what), axis, x.getRank());
  Shape shape(x.getShape());
  shape[axis] = ceilDiv(size, block);
  return take(repeat(conform(parameter, shape, what), axis, block), axis, 0,
              size);
}

static Quantization getQuantization(Node &node, Expr x, DType type) {
  Expr scale = spread(node, node.input(1), x, "the scale");
  return {scale, node.hasInput(2)
                     ? spread(node, node.input(2), x, "the zero point")
                     : node.getBuilder().splat({}, type, 0)};
}

/// A tensor whose elements have only been moved to make `tensor`.
static Value findOrigin(Value tensor) {
  while (true) {
    Operation *op = tensor.getDefiningOp();
    if (llvm::isa_and_present<SelectOp>(op))
      tensor = op->getOperand(1);
    else if (isView(op) ||
             llvm::isa_and_present<GatherOp, ScatterOp, ConcatOp, PadOp>(op))
      tensor = op->getOperand(0);
    else
      return tensor;
  }
}

std::optional<PackedType> onnx::findPackedType(Node &node, Value tensor) {
  if (getByteSize(getDType(tensor)) != 1)
    return std::nullopt;
  auto weight = findOrigin(tensor).getDefiningOp<WeightOp>();
  return weight ? node.getModel().getPackedType(weight.getKey()) : std::nullopt;
}

/// Whether `tensor` may be packed in the file, though it cannot be traced to an
/// initializer because a branch or a loop hands it on.
static bool mayBePacked(Node &node, Value tensor) {
  Value origin = findOrigin(tensor);
  Operation *op = origin.getDefiningOp();
  if (op ? op->getNumRegions() == 0
         : llvm::isa_and_present<mlir::func::FuncOp>(
               origin.getParentBlock()->getParentOp()))
    return false;
  const Model &model = node.getModel();
  return llvm::any_of(model.getWeightNames(), [&](StringRef name) {
    std::optional<PackedType> type = model.getPackedType(name);
    return type && type->storage == getDType(tensor);
  });
}

Binding onnx::importQuantizeLinear(Node &node) {
  Expr x = node.input(0);
  int64_t stated = node.getInt("output_dtype", 0);
  std::optional<PackedType> packed = PackedType::get(stated);
  DType type = packed   ? packed->storage
               : stated ? toDType(stated, "the result")
                        : DType::U8;
  Quantization how = getQuantization(node, x, type);
  if (stated && how.zeroPoint.getDType() != type)
    fail("output_dtype is ", type, ", but the zero point has type ",
         how.zeroPoint.getDType());
  if (!stated && node.hasInput(2)) {
    if (mayBePacked(node, node.input(2)))
      fail("the zero point comes through a branch or a loop, so kiln cannot "
           "tell how many bits it has; set the attribute output_dtype");
    packed = findPackedType(node, node.input(2));
  }

  if (int64_t code = node.getInt("precision", 0)) {
    DType precision = toDType(code, "the quotient");
    if (!isFloat(precision))
      fail("the precision must be a float type, but is ", precision);
    if (precision != DType::F32) {
      x = convert(x, precision) / convert(how.scale, precision);
      x = apply<RoundOp>(x);
      how.scale = node.getBuilder().splat({}, DType::F32, 1);
    }
  }
  if (!packed)
    return quantize(x, how);
  int64_t count = int64_t(1) << packed->bits;
  int64_t lowest = isSignedInteger(packed->storage) ? -count / 2 : 0;
  return quantize(x, how, LevelRange{lowest, lowest + count - 1});
}

Binding onnx::importDequantizeLinear(Node &node) {
  Expr x = node.input(0);
  Quantization how = getQuantization(node, x, x.getDType());
  DType type = how.scale.getDType();
  if (!isFloat(type))
    fail("the scale must be a float, but has type ", type);
  int64_t stated = node.getInt("output_dtype", 0);
  if (!stated || toDType(stated, "the result") == type)
    return dequantize(x, how);
  how.scale = convert(how.scale, DType::F32);
  return convert(dequantize(x, how), toDType(stated, "the result"));
}

Binding onnx::importDynamicQuantizeLinear(Node &node) {
  Expr x = node.input(0);
  Quantization how = chooseQuantization(x);
  node.setOutput(1, how.scale);
  node.setOutput(2, how.zeroPoint);
  return quantize(x, how);
}

//===----------------------------------------------------------------------===//
// Quantized operands
//===----------------------------------------------------------------------===//

static Expr getParameter(Node &node, int64_t index, Expr x, Per per) {
  Expr parameter = node.input(index);
  if (per == Per::Tensor || isSingle(parameter))
    return node.getScalar(index);
  if (parameter.getRank() != 1)
    return parameter;
  int64_t axis = x.resolveAxis(per == Per::Filter ? 0
                               : per == Per::Row  ? -2
                                                  : -1);
  return alongAxis(conform(parameter, x.getDim(axis), "input " + Twine(index)),
                   axis, x.getRank());
}

static Expr getScale(Node &node, int64_t index, Expr x, Per per) {
  Expr scale = getParameter(node, index, x, per);
  if (!isFloat(scale.getDType()))
    fail("input ", index, " is a scale, and must be a float, but has type ",
         scale.getDType());
  return convert(scale, DType::F32);
}

Expr onnx::readQuantized(Node &node, const QuantizedInput &input) {
  Builder &builder = node.getBuilder();
  Expr x = node.input(input.levels);
  Expr scale = input.scale ? getScale(node, *input.scale, x, input.per)
                           : builder.splat({}, DType::I32, 1);
  Expr zeroPoint = node.hasInput(input.zeroPoint)
                       ? getParameter(node, input.zeroPoint, x, input.per)
                       : builder.splat({}, x.getDType(), 0);
  return dequantize(x, {scale, zeroPoint});
}

Expr onnx::writeQuantized(Node &node, Expr result, int64_t scale) {
  Expr step = getScale(node, scale, result, Per::Row);
  Expr zeroPoint =
      node.hasInput(scale + 1)
          ? getParameter(node, scale + 1, result, Per::Row)
          : node.getBuilder().splat({}, node.input(0).getDType(), 0);
  return quantize(result, {step, zeroPoint});
}

Expr onnx::readBias(Node &node, int64_t index, std::array<int64_t, 2> scales) {
  Expr bias = node.input(index);
  if (bias.getDType() != DType::I32)
    fail("the bias must be int32, but has type ", bias.getDType());
  Expr first = convert(node.getScalar(scales[0]), DType::F32);
  Expr second = convert(flatten(node.input(scales[1])), DType::F32);
  Expr scale = first * second;
  return convert(bias, DType::F32) * scale;
}

Expr onnx::roundDynamically(Expr x) {
  Quantization how = chooseQuantization(x);
  return dequantize(quantize(x, how), how);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

Binding onnx::importMatMulInteger(Node &node) {
  Expr a = readQuantized(node, {0, std::nullopt, 2, Per::Row});
  return matmul(a, readQuantized(node, {1, std::nullopt, 3, Per::Column}));
}

Binding onnx::importQLinearMatMul(Node &node) {
  Expr a = readQuantized(node, inputsFrom(0, Per::Row));
  Expr b = readQuantized(node, inputsFrom(3, Per::Column));
  return writeQuantized(node, matmul(a, b), 6);
}

Binding onnx::importConvInteger(Node &node) {
  Expr x = readQuantized(node, {0, std::nullopt, 2});
  Expr weights = readQuantized(node, {1, std::nullopt, 3, Per::Filter});
  Node plain = node.withInputs({x, weights});
  return importConv(plain);
}

Binding onnx::importQLinearConv(Node &node) {
  Expr x = readQuantized(node, inputsFrom(0));
  bool isChannelsLast = node.getFlag("channels_last");
  Expr weights = readQuantized(node, inputsFrom(3, Per::Filter));
  Expr bias = node.hasInput(8) ? readBias(node, 8, {1, 4}) : Expr();
  Node plain =
      node.withInputs({isChannelsLast ? moveAxis(x, -1, 1) : x, weights, bias});
  Expr y = importConv(plain).tensor;
  return writeQuantized(node, isChannelsLast ? moveAxis(y, 1, -1) : y, 6);
}
