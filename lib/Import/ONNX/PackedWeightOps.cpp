//===- PackedWeightOps.cpp - Weights in GGUF's block formats --------------===//

#include "OpTable.h"
#include "kiln/Builder/Bits.h"

using namespace kiln;
using namespace kiln::onnx;

namespace {
/// Reads the same fields of every block. Each result is [block, field], and i32
/// unless it says otherwise.
struct Blocks {
  Expr bytes(int64_t at, int64_t count, DType as = DType::U8) const {
    return convert(convert(take(all, 1, at, count), as), DType::I32);
  }

  /// The fields of `width` bits in `count` bytes. The lowest field of each byte
  /// in a `run` comes first, then the next of each, and so on.
  Expr fields(int64_t at, int64_t count, int64_t width, int64_t run) const {
    Expr shifts = iota(all.getBuilder(), 8 / width, 0, 2) * width;
    Expr runs = splitAxis(bytes(at, count), 1, {count / run, 1, run});
    Expr shifted = apply<ShrOp>(runs, convert(shifts, DType::I32));
    return mergeAxes(shifted & ((1 << width) - 1), 1, 3);
  }

  /// A float, as f32.
  Expr number(int64_t at, DType type = DType::F16) const {
    Expr value = bitcast(take(all, 1, at, getByteSize(type)), type);
    return convert(unsqueeze(value, 1), DType::F32);
  }

  Expr all;
};

struct BlockFormat {
  int64_t elements, bytes;
  Expr (*decode)(Blocks);
};
} // namespace

static Expr toFloat(Expr x) { return convert(x, DType::F32); }

/// Multiplies equal stretches of `codes` by each of `scales` in turn.
static Expr scale(Expr codes, Expr scales) {
  Expr stretches = splitAxis(toFloat(codes), 1, {scales.getDim(1), -1});
  return mergeAxes(stretches * unsqueeze(scales, 2), 1, 2);
}

/// The same, less an offset for each stretch.
static Expr scale(Expr codes, Expr scales, Expr offsets) {
  Dim stretch = floorDiv(codes.getDim(1), offsets.getDim(1));
  return scale(codes, scales) - repeat(offsets, 1, stretch);
}

static Expr mapCodes(Expr codes, ArrayRef<float> levels) {
  Expr table = codes.getBuilder().constant(
      Tensor::fromValues<float>(DType::F32, std::ssize(levels), levels));
  return lookUp(table, convert(codes, DType::I64), 0);
}

static Expr mapNonlinear(Expr codes) {
  return mapCodes(codes, {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25,
                          38, 53, 69, 89, 113});
}

/// Twice the value of a 4-bit float.
static Expr mapFloat4(Expr codes) {
  return mapCodes(codes,
                  {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12});
}

static Expr powerOfTwo(Expr exponent) {
  Expr biased = convert(exponent + 1023, DType::U64);
  return toFloat(fromBits(apply<ShlOp>(biased, 52), DType::F64));
}

/// 32 codes whose fifth bits, at `at`, come before the other four.
static Expr readFiveBits(Blocks b, int64_t at) {
  return b.fields(at + 4, 16, 4, 16) + b.fields(at, 4, 1, 1) * 16;
}

/// Applies the eight 6-bit scales and offsets of Q4_K and Q5_K.
static Expr scaleBySixBits(Blocks b, Expr codes) {
  auto read = [&](int64_t which) {
    Expr first = b.bytes(4 + 4 * which, 4);
    Expr low = take(b.fields(12, 4, 4, 4), 1, 4 * which, 4);
    return toFloat(concat({first & 63, low + first / 64 * 16}, 1)) *
           b.number(2 * which);
  };
  Expr scales = read(0);
  return scale(codes, scales, read(1));
}

static Expr decodeQ2K(Blocks b) {
  Expr both = b.bytes(0, 16), scales = toFloat(both & 15) * b.number(80);
  return scale(b.fields(16, 64, 2, 32), scales,
               toFloat(both / 16) * b.number(82));
}

static Expr decodeQ3K(Blocks b) {
  Expr scales = b.fields(96, 8, 4, 8) + b.fields(104, 4, 2, 4) * 16 - 32;
  return scale(b.fields(32, 64, 2, 32) + b.fields(0, 32, 1, 32) * 4 - 4,
               toFloat(scales) * b.number(108));
}

static Expr decodeQ6K(Blocks b) {
  return scale(b.fields(0, 128, 4, 64) + b.fields(128, 64, 2, 32) * 16 - 32,
               toFloat(b.bytes(192, 16, DType::I8)) * b.number(208));
}

static Expr decodeIQ4XS(Blocks b) {
  Expr scales = b.fields(4, 4, 4, 1) + b.fields(2, 2, 2, 1) * 16 - 32;
  return scale(mapNonlinear(b.fields(8, 128, 4, 16)),
               toFloat(scales) * b.number(0));
}

/// A byte is a fraction of 256, whose digits in base 3 are the codes.
static Expr decodeTQ1(Blocks b) {
  SmallVector<Expr> digits;
  for (auto [at, count, places] :
       {std::array{0, 32, 5}, {32, 16, 5}, {48, 4, 4}})
    for (int place = 0, power = 1; place < places; ++place, power *= 3)
      digits.push_back(((b.bytes(at, count) * power) & 255) * 3 / 256);
  return scale(concat(digits, 1) - 1, b.number(52));
}

/// The scales are 8-bit floats with three bits of fraction. NaN counts as zero.
static Expr decodeNVFP4(Blocks b) {
  Expr bits = b.bytes(0, 4), exponent = (bits / 8) & 15, fraction = bits & 7;
  Expr scales = toFloat(where(exponent > 0, fraction + 8, fraction)) *
                powerOfTwo(apply<MaxOp>(exponent, 1) - 11);
  return scale(mapFloat4(b.fields(4, 32, 4, 8)),
               where(equal(bits, 127), 0, scales));
}

static BlockFormat getFormat(Node &node) {
  // clang-format off
  static const std::pair<StringRef, BlockFormat> kFormats[] = {
      {"gguf:q1_0", {128, 18, [](Blocks b) {
         return scale(b.fields(2, 16, 1, 1) * 2 - 1, b.number(0)); }}},
      {"gguf:q2_0", {64, 18, [](Blocks b) {
         return scale(b.fields(2, 16, 2, 1) - 1, b.number(0)); }}},
      {"gguf:q4_0", {32, 18, [](Blocks b) {
         return scale(b.fields(2, 16, 4, 16) - 8, b.number(0)); }}},
      {"gguf:q4_1", {32, 20, [](Blocks b) {
         return scale(b.fields(4, 16, 4, 16), b.number(0)) + b.number(2); }}},
      {"gguf:q5_0", {32, 22, [](Blocks b) {
         return scale(readFiveBits(b, 2) - 16, b.number(0)); }}},
      {"gguf:q5_1", {32, 24, [](Blocks b) {
         return scale(readFiveBits(b, 4), b.number(0)) + b.number(2); }}},
      {"gguf:q8_0", {32, 34, [](Blocks b) {
         return scale(b.bytes(2, 32, DType::I8), b.number(0)); }}},
      {"gguf:q8_1", {32, 36, [](Blocks b) {
         return scale(b.bytes(4, 32, DType::I8), b.number(0)); }}},
      {"gguf:q2_k", {256, 84, decodeQ2K}},
      {"gguf:q3_k", {256, 110, decodeQ3K}},
      {"gguf:q4_k", {256, 144, [](Blocks b) {
         return scaleBySixBits(b, b.fields(16, 128, 4, 32)); }}},
      {"gguf:q5_k", {256, 176, [](Blocks b) {
         Expr high = b.fields(16, 32, 1, 32) * 16;
         return scaleBySixBits(b, b.fields(48, 128, 4, 32) + high); }}},
      {"gguf:q6_k", {256, 210, decodeQ6K}},
      {"gguf:q8_k", {256, 292, [](Blocks b) {
         return scale(b.bytes(4, 256, DType::I8), b.number(0, DType::F32)); }}},
      {"gguf:iq4_nl", {32, 18, [](Blocks b) {
         return scale(mapNonlinear(b.fields(2, 16, 4, 16)), b.number(0)); }}},
      {"gguf:iq4_xs", {256, 136, decodeIQ4XS}},
      {"gguf:tq1_0", {256, 54, decodeTQ1}},
      {"gguf:tq2_0", {256, 66, [](Blocks b) {
         return scale(b.fields(0, 64, 2, 32) - 1, b.number(64)); }}},
      {"gguf:mxfp4", {32, 17, [](Blocks b) {
         return scale(mapFloat4(b.fields(1, 16, 4, 16)),
                      powerOfTwo(b.bytes(0, 1) - 128)); }}},
      {"gguf:nvfp4", {64, 36, decodeNVFP4}}};
  // clang-format on
  if (!node.has("format"))
    fail("the attribute 'format' is missing");
  return node.getChoice<BlockFormat>("format", kFormats);
}

Binding onnx::importDequantizePacked(Node &node) {
  BlockFormat format = getFormat(node);
  Expr x = node.input(0);
  if (x.getDType() != DType::U8)
    fail("the input must be uint8, but is ", x.getDType());
  Shape shape(ArrayRef<int64_t>(node.getInts("shape")));
  checkShape(shape);
  if (shape.empty() || floorMod(shape.back(), format.elements) != 0)
    fail("the last size of the shape ", shape, " must be a multiple of ",
         format.elements);
  Dim count = floorDiv(product(shape), format.elements);
  x = view(conform(x, count * format.bytes, "the input"),
           {count, format.bytes});
  return convert(view(format.decode({x}), shape),
                 toDType(node.getInt("output_dtype", 1), "the result"));
}
