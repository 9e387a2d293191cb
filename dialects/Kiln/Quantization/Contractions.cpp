//===- Contractions.cpp - Products of bytes -------------------------------===//
//
// With zero points y and z, the sum of (a - y) (b - z) is
//
//   sum(a b) - z sum(a) - y sum(b - z).
//
// For constant weights b the last term is a constant for each channel, and most
// have z = 0. The terms may wrap, so long as the whole does not.
//
//===----------------------------------------------------------------------===//

#include "Kiln/IR/Contractions.h"

#include "Kiln/IR/Padding.h"
#include "Kiln/Quantization/Steps.h"

using namespace kiln;
using namespace kiln::quantization;

namespace {
struct Operand {
  Value levels, scale, zeroPoint;

  bool isSymmetric() const { return getSplatNumber(zeroPoint) == 0.0; }
};

/// One `dot` or `conv`.
class Contraction {
public:
  Contraction(Emitter &b, Operation *op);

  Value lower(DType inputType);

private:
  bool fitsInI32(const Operand &right);
  Value padWithZeroPoint(const Operand &left);
  Value widen(Value value, DType type = DType::I32) {
    return b.createOrFold<ConvertOp>(value, type);
  }
  Value spreadLeft(Value parameter);
  Value spreadRight(Value sums);
  Value sumLeft(Value levels);

  Emitter &b;
  Operation *op;
  ConvOp conv;
  Window window;
  ArrayRef<Dim> shape;
  /// The axes along which each operand's parameters must not change.
  Axes leftAxes, rightAxes;
};
} // namespace

static std::optional<Operand> matchBytes(Value value, ArrayRef<int64_t> axes) {
  auto op = value.getDefiningOp<DequantizeOp>();
  if (!op || getByteSize(getDType(op.getInput())) != 1 ||
      !isInvariant(op.getScale(), axes) ||
      !isInvariant(op.getZeroPoint(), axes))
    return std::nullopt;
  return Operand{op.getInput(), op.getScale(), op.getZeroPoint()};
}

static void changeSign(Emitter &b, Operand &operand, DType type) {
  operand.levels = withSign(b, operand.levels, type);
  operand.zeroPoint = withSign(b, operand.zeroPoint, type);
}

/// Takes the zero point off constant weights, if they then fit in i8.
static void tryCentring(Emitter &b, Operand &weights) {
  if (weights.isSymmetric() && getDType(weights.levels) == DType::I8)
    return;
  std::optional<Tensor> levels = evaluateConstant(weights.levels);
  std::optional<Tensor> zeros =
      levels ? evaluateConstant(weights.zeroPoint) : std::nullopt;
  if (!zeros)
    return;
  Tensor centred(DType::I8, levels->getShape());
  for (auto [i, out] : llvm::enumerate(centred.getMutableValues<int8_t>())) {
    int64_t level =
        levels->getAsInteger(int64_t(i)) - zeros->getAsInteger(int64_t(i));
    if (!llvm::isInt<8>(level))
      return;
    out = int8_t(level);
  }
  weights.levels = createConstant(b, b.getLoc(), centred);
  weights.zeroPoint =
      createSplat(b, b.getLoc(), getTensorType(weights.levels), 0);
}

Contraction::Contraction(Emitter &b, Operation *op)
    : b(b), op(op), conv(dyn_cast<ConvOp>(op)),
      shape(getShape(op->getResult(0))) {
  int64_t rank = std::ssize(shape), rightRank = getRank(op->getOperand(1));
  if (conv) {
    window = conv.getWindow();
    leftAxes = getOtherAxes({}, rank);
    rightAxes = getOtherAxes({0, rightRank - 1}, rightRank);
  } else {
    leftAxes = {rank - 1};
    rightAxes = {rightRank - 2};
  }
}

/// A sum of floats does not wrap, so its twin must not either.
bool Contraction::fitsInI32(const Operand &right) {
  Dim depth = product(takeAxes(getShape(right.levels), rightAxes));
  int64_t largestProduct = right.isSymmetric() ? 255 * 128 : 255 * 255;
  return depth.getBounds().high <= INT32_MAX / largestProduct;
}

/// A `conv`'s own padding is 0, which stands for zero only if the zero point
/// is.
Value Contraction::padWithZeroPoint(const Operand &left) {
  Shape none(window.low.size());
  if (!conv || left.isSymmetric() ||
      (window.low == none && window.high == none))
    return left.levels;
  return takePadding(b, b.getLoc(), left.levels, refill(b, left.zeroPoint, {}),
                     window);
}

/// A parameter of the left operand, in the result's shape.
Value Contraction::spreadLeft(Value parameter) {
  return BroadcastOp::create(b, dropAxes(b, parameter, leftAxes), shape,
                             leftAxes);
}

/// A tensor that lacks the right operand's summed axes, in the result's shape.
Value Contraction::spreadRight(Value sums) {
  if (conv)
    sums = ReshapeOp::create(b, sums, shape.take_back());
  Axes rows =
      llvm::to_vector(llvm::seq(getRank(sums) - 1, std::ssize(shape) - 1));
  return BroadcastOp::create(b, sums, shape, rows);
}

/// For each element of the result, the sum of the `levels` that go into it.
Value Contraction::sumLeft(Value levels) {
  int64_t rank = std::ssize(shape);
  if (!conv)
    return BroadcastOp::create(
        b, ReduceOp::create(b, Combiner::Add, widen(levels), leftAxes), shape,
        leftAxes);
  ArrayRef<Dim> filter = getShape(conv.getFilter());
  Shape grouped(getShape(levels).drop_back());
  grouped.append({filter.front(), filter.drop_back().back()});
  Value pixels = ReduceOp::create(
      b, Combiner::Add, widen(ReshapeOp::create(b, levels, grouped)), rank);
  Value sums =
      PoolOp::create(b, Combiner::Add, pixels,
                     *asConstants(filter.drop_front().drop_back(2)), window);
  Shape byFilter(getShape(sums));
  byFilter.push_back(filter.back());
  return ReshapeOp::create(b, BroadcastOp::create(b, sums, byFilter, rank),
                           shape);
}

Value Contraction::lower(DType inputType) {
  std::optional<Operand> left = matchBytes(op->getOperand(0), leftAxes);
  std::optional<Operand> right = matchBytes(op->getOperand(1), rightAxes);
  if (!left || !right || (conv && !asConstants(getShape(right->levels))))
    return {};
  tryCentring(b, *right);
  changeSign(b, *right, DType::I8);
  DType type = getDType(op->getResult(0));
  if (isFloat(type) && !fitsInI32(*right))
    return {};
  changeSign(b, *left, inputType);
  Value input = padWithZeroPoint(*left);

  auto spreadParameter = [&](Value parameter) {
    return spreadRight(dropAxes(b, parameter, rightAxes));
  };
  TensorType sumType = getTensorType(op->getResult(0)).withDType(DType::I32);
  Value offset = createSplat(b, b.getLoc(), sumType, 0), surplus = offset;
  if (!left->isSymmetric()) {
    Value centred = widen(right->levels);
    if (!right->isSymmetric())
      centred = SubOp::create(b, centred, widen(right->zeroPoint));
    Value sums = ReduceOp::create(b, Combiner::Add, centred, rightAxes);
    offset =
        MulOp::create(b, widen(spreadLeft(left->zeroPoint)), spreadRight(sums));
  }
  if (!right->isSymmetric())
    surplus = MulOp::create(b, sumLeft(input),
                            widen(spreadParameter(right->zeroPoint)));
  DType scaleType = isFloat(type) ? DType::F32 : DType::I32;
  Value leftScale = widen(spreadLeft(left->scale), scaleType);
  Value scale = MulOp::create(b, leftScale,
                              widen(spreadParameter(right->scale), scaleType));

  Value lhs = widenOnLoad(b, b.getLoc(), input, DType::I32);
  Value rhs = widenOnLoad(b, b.getLoc(), right->levels, DType::I32);
  Value sums = conv ? Value(ConvOp::create(b, lhs, rhs, window))
                    : DotOp::create(b, lhs, rhs);
  sums = b.createOrFold<SubOp>(sums, surplus);
  return widen(DequantizeOp::create(b, sums, scale, offset), type);
}

Value quantization::contractBytes(Emitter &b, Operation *op, DType inputType) {
  return Contraction(b, op).lower(inputType);
}

void quantization::chooseSigns(mlir::func::FuncOp function, DType type) {
  function.walk([&](QuantizeOp op) {
    auto isDequantized = [](mlir::OpOperand &use) {
      return isa<DequantizeOp>(use.getOwner()) && use.getOperandNumber() == 0;
    };
    DType old = op.getType().getDType();
    if (getByteSize(old) != 1 || old == type ||
        !llvm::all_of(op->getUses(), isDequantized))
      return;
    int64_t shift = type == DType::I8 ? -128 : 128;
    LevelRange levels = op.getLevelRange();
    Emitter b(op.getLoc(), op);
    Value flipped = QuantizeOp::create(
        b, op.getInput(), op.getScale(), withSign(b, op.getZeroPoint(), type),
        LevelRange{levels.lowest + shift, levels.highest + shift});
    for (Operation *user : llvm::make_early_inc_range(op->getUsers())) {
      b.setInsertionPoint(user);
      user->setOperand(0, flipped);
      user->setOperand(2, withSign(b, user->getOperand(2), type));
    }
    op.erase();
  });
}
