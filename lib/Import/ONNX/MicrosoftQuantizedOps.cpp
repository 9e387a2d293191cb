//===- MicrosoftQuantizedOps.cpp - ONNX Runtime's ops on bytes ------------===//

#include "MicrosoftLayers.h"
#include "MicrosoftOps.h"
#include "OpTable.h"
#include "QuantizedInputs.h"

using namespace kiln;
using namespace kiln::onnx;

Binding microsoft::importQuantizeLinear(Node &node) {
  return onnx::importQuantizeLinear(node);
}

Binding microsoft::importDequantizeLinear(Node &node) {
  return onnx::importDequantizeLinear(node);
}

Binding microsoft::importQLinearConv(Node &node) {
  return onnx::importQLinearConv(node);
}

//===----------------------------------------------------------------------===//
// Standard ops between quantized tensors
//===----------------------------------------------------------------------===//

static Expr applyTo(Node &node, OpImporter import, ArrayRef<Expr> inputs,
                    std::optional<int64_t> opset = std::nullopt) {
  Node plain = node.withInputs(inputs, opset);
  return import(plain).tensor;
}

static Expr applyUnary(Node &node, OpImporter import,
                       std::optional<int64_t> opset = std::nullopt) {
  Expr x = readQuantized(node, inputsFrom(0));
  bool isChannelsLast = node.getFlag("channels_last");
  Expr y =
      applyTo(node, import, isChannelsLast ? moveAxis(x, -1, 1) : x, opset);
  return writeQuantized(node, isChannelsLast ? moveAxis(y, 1, -1) : y, 3);
}

static Expr applyBinary(Node &node, OpImporter import) {
  Expr a = readQuantized(node, inputsFrom(0));
  Expr b = readQuantized(node, inputsFrom(3));
  return writeQuantized(node, applyTo(node, import, {a, b}), 6);
}

Binding microsoft::importQLinearAdd(Node &node) {
  return applyBinary(node, importAdd);
}

Binding microsoft::importQLinearMul(Node &node) {
  return applyBinary(node, importMul);
}

Binding microsoft::importQLinearSigmoid(Node &node) {
  return applyUnary(node, importSigmoid);
}

Binding microsoft::importQLinearLeakyRelu(Node &node) {
  return applyUnary(node, importLeakyRelu);
}

Binding microsoft::importQLinearSoftmax(Node &node) {
  return applyUnary(node, importSoftmax, node.getInt("opset"));
}

Binding microsoft::importQLinearAveragePool(Node &node) {
  return applyUnary(node, importAveragePool);
}

Binding microsoft::importQLinearGlobalAveragePool(Node &node) {
  return applyUnary(node, importGlobalAveragePool);
}

Binding microsoft::importQLinearWhere(Node &node) {
  Expr x = readQuantized(node, inputsFrom(1));
  Expr y = readQuantized(node, inputsFrom(4));
  if (!node.hasInput(8))
    fail("input 8, the result's zero point, is missing");
  return writeQuantized(node, where(node.input(0), x, y), 7);
}

Binding microsoft::importQLinearConcat(Node &node) {
  if (node.getNumInputs() < 5 || node.getNumInputs() % 3 != 2 ||
      !node.hasInput(1))
    fail("it needs the result's scale and zero point, and then three inputs "
         "for each tensor, but has ",
         node.getNumInputs(), " inputs");
  SmallVector<Expr> parts;
  for (int64_t first = 2; first < node.getNumInputs(); first += 3)
    parts.push_back(readQuantized(node, inputsFrom(first)));
  return writeQuantized(node, concat(parts, node.getInt("axis")), 0);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// Unlike Gemm's, the bias is within the product that `alpha` scales.
Binding microsoft::importQGemm(Node &node) {
  Expr a = readQuantized(node, inputsFrom(0));
  Per per = node.getFlag("transB") ? Per::Row : Per::Column;
  Expr b = readQuantized(node, inputsFrom(3, per));
  Expr bias;
  if (node.hasInput(6))
    bias = readBias(node, 6, {1, 4}) * node.getFloat("alpha", 1);
  Expr y = applyTo(node, importGemm, {a, b, bias});
  return node.hasInput(7) ? writeQuantized(node, y, 7) : y;
}

static Expr addBias(Node &node, Expr y, int64_t index) {
  if (!node.hasInput(index))
    return y;
  Expr bias = conform(node.input(index), y.getDim(-1), "the bias");
  return y + convert(bias, DType::F32);
}

Binding microsoft::importMatMulIntegerToFloat(Node &node) {
  Expr a = readQuantized(node, {0, 2, 4, Per::Row});
  Expr b = readQuantized(node, {1, 3, 5, Per::Column});
  return convert(addBias(node, matmul(a, b), 6), node.input(2).getDType());
}

Binding microsoft::importDynamicQuantizeMatMul(Node &node) {
  Expr a = roundDynamically(node.input(0));
  Expr b = readQuantized(node, inputsFrom(1, Per::Column));
  return addBias(node, matmul(a, b), 4);
}

//===----------------------------------------------------------------------===//
// Layers
//===----------------------------------------------------------------------===//

Binding microsoft::importQAttention(Node &node) {
  Expr x = readQuantized(node, {0, 3, 6});
  Expr weights = readQuantized(node, {1, 4, 7, Per::Column});
  expectRank(weights, 2, "the weights");
  Expr projection = addBias(node, matmul(x, weights), 2);
  Expr mask = getOptionalInput(node, 5), past = getOptionalInput(node, 8);
  DType type = node.input(3).getDType();
  Expr result = attendToProjection(node, projection, mask, past, {});
  if (node.wants(1))
    node.setOutput(1, convert(node.getOutputs()[1].tensor, type));
  return convert(result, type);
}

Binding microsoft::importQEmbedLayerNormalization(Node &node) {
  // The three tables, gamma and beta have their scales and zero points last.
  SmallVector<Expr> inputs = {node.input(0), getOptionalInput(node, 1)};
  for (int64_t index : axisRange(2, 7))
    inputs.push_back(node.hasInput(index)
                         ? readQuantized(node, {index, index + 6, index + 11})
                         : Expr());
  inputs.push_back(getOptionalInput(node, 7));
  Node plain = node.withInputs(inputs);
  Binding result = importEmbedLayerNormalization(plain);
  if (node.wants(1))
    node.setOutput(1, plain.getOutputs()[1]);
  return result;
}

/// A matrix for each direction, with a scale for each or for each column, in
/// the layout that LSTM has.
static Expr readGateWeights(Node &node, int64_t index, int64_t scale) {
  Expr weights = node.input(index);
  expectRank(weights, 3, "input " + Twine(index));
  auto getParameter = [&](int64_t at) {
    Expr parameter = node.input(at);
    return parameter.getRank() == 2 ? unsqueeze(parameter, 1)
                                    : alongAxis(flatten(parameter), 0, 3);
  };
  Quantization how = {getParameter(scale), getParameter(scale + 1)};
  return moveAxis(dequantize(weights, how), 1, 2);
}

Binding microsoft::importDynamicQuantizeLSTM(Node &node) {
  SmallVector<Expr> inputs = {roundDynamically(node.input(0)),
                              readGateWeights(node, 1, 8),
                              readGateWeights(node, 2, 10)};
  for (int64_t index : axisRange(3, 8))
    inputs.push_back(getOptionalInput(node, index));
  Node plain = node.withInputs(inputs);
  Binding result = importLSTMWith(plain, roundDynamically);
  for (int64_t index : axisRange(1, node.getNumOutputs()))
    node.setOutput(index, plain.getOutputs()[index]);
  return result;
}

//===----------------------------------------------------------------------===//
// GatherBlockQuantized
//===----------------------------------------------------------------------===//

/// Takes apart bytes that hold numbers of `bits` bits along the last axis.
static Expr unpackBytes(Expr bytes, int64_t bits) {
  if (bits == 8)
    return bytes;
  Expr shifts = convert(iota(bytes.getBuilder(), 8 / bits) * bits, DType::U8);
  Expr numbers = apply<ShrOp>(unsqueeze(bytes, -1), shifts) & ((1 << bits) - 1);
  return mergeAxes(numbers, numbers.getRank() - 2, 2);
}

/// The table stays as it is stored: only the rows that are read are unpacked.
Binding microsoft::importGatherBlockQuantized(Node &node) {
  Builder &builder = node.getBuilder();
  Expr table = node.input(0), scales = node.input(2);
  int64_t axis = table.resolveAxis(node.getInt("gather_axis", 0));
  int64_t blocked = table.resolveAxis(node.getInt("quantize_axis", 1));
  int64_t block = node.getInt("block_size", 128);
  if (block < 1 || block > INT32_MAX)
    fail("block_size must be from 1 to ", INT32_MAX, ", but is ", block);
  bool isUnpacked = findPackedType(node, table).has_value();
  int64_t bits = isUnpacked ? 8 : node.getInt("bits", 4);
  if (!isUnpacked && table.getDType() != DType::U8)
    fail("the data must be int4, uint4 or uint8, but has type ",
         table.getDType());
  if (bits != 2 && bits != 4 && bits != 8)
    fail("bits must be 2, 4 or 8, but is ", bits);
  if (bits != 8 && (axis == table.getRank() - 1 || axis == blocked))
    fail("packed data cannot be gathered along its last or its blocked axis");

  Shape blocks(table.getShape());
  blocks.back() = blocks.back() * (8 / bits);
  blocks[blocked] = ceilDiv(blocks[blocked], block);
  Expr given = convert(node.input(1), DType::I64);
  Dim size = table.getDim(axis);
  Expr indices = where(given < 0, given + size, given);
  Expr isValid = equal(indices, clamp(indices, 0, size - 1));
  Expr levels = unpackBytes(lookUp(table, indices, axis), bits);

  auto spread = [&](Expr parameter) {
    if (blocked == axis)
      return lookUp(parameter, indices / block, axis);
    int64_t moved = blocked + (blocked > axis ? indices.getRank() - 1 : 0);
    return take(repeat(lookUp(parameter, indices, axis), moved, block), moved,
                0, levels.getDim(moved));
  };
  Expr scale = spread(conform(scales, blocks, "the scales"));
  Expr zeroPoint =
      builder.splat({}, table.getDType(), isUnpacked ? 0 : 1 << (bits - 1));
  if (node.hasInput(3)) {
    Shape packed = blocks;
    packed.back() = ceilDiv(packed.back(), 8 / bits);
    Expr all = conform(node.input(3), packed, "the zero points");
    zeroPoint = spread(take(unpackBytes(all, bits), -1, 0, blocks.back()));
  }
  Shape valid(indices.getShape());
  valid.append(table.getRank() - 1 - axis, 1);
  return where(view(isValid, valid), dequantize(levels, {scale, zeroPoint}), 0);
}
