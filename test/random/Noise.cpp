//===- Noise.cpp - Arithmetic that uses its freedom -----------------------===//

#include "Noise.h"

#include "Kiln/IR/BlockWeights.h"
#include "Kiln/IR/Quantization.h"

#include "llvm/ADT/TypeSwitch.h"

#include <bit>
#include <cmath>

using namespace kiln;
using namespace kiln::check;

/// What docs/numerics.md promises of math functions, and of Winograd's tiles.
static constexpr double kMathSteps = 6, kWinogradError = 1e-5;

static std::optional<Combiner> getCombiner(Operation *op) {
  if (isa<DotOp, ConvOp>(op))
    return Combiner::Add;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getCombiner();
  if (auto cumulate = dyn_cast<CumulateOp>(op))
    return cumulate.getCombiner();
  if (auto pool = dyn_cast<PoolOp>(op))
    return pool.getCombiner();
  auto scatter = dyn_cast<ScatterOp>(op);
  return scatter ? scatter.getCombiner() : std::nullopt;
}

static bool isMathFunction(Operation *op) {
  return isa<ExpOp, Expm1Op, LogOp, Log1pOp, SigmoidOp, ErfOp, SinOp, CosOp,
             TanOp, AsinOp, AcosOp, AtanOp, SinhOp, CoshOp, TanhOp, AsinhOp,
             AcoshOp, AtanhOp, PowOp>(op);
}

static bool isComposite(Operation *op) {
  return isa<SoftmaxOp, LogSoftmaxOp, LayerNormOp, BatchNormOp, GeluOp,
             AttentionOp>(op);
}

/// Whether right code may differ on `op`, even if it agrees on the operands.
static bool hasFreedom(Operation *op) {
  std::optional<Combiner> combiner = getCombiner(op);
  return combiner == Combiner::Add || combiner == Combiner::Mul ||
         isMathFunction(op) || isComposite(op) ||
         isa<DequantizeOp, DequantizeBlocksOp>(op);
}

/// These round exactly, but after an op with freedom they may be folded into
/// it, or be part of a spelled-out composite.
static bool rounds(Operation *op) {
  if (isa<ConvertOp>(op))
    return getByteSize(getDType(op->getResult(0))) <=
           getByteSize(getDType(op->getOperand(0)));
  return isa<AddOp, SubOp, MulOp, DivOp, SqrtOp>(op);
}

/// Whether the error of `op` is best stated as one of its operands, since its
/// own steps cancel, or those just before it may be replaced along with it.
static bool disturbsOperands(Operation *op) {
  return isComposite(op) || isa<ExpOp, TanhOp, ErfOp>(op);
}

static double getLargest(const Tensor &tensor) {
  double largest = 0;
  for (int64_t i : llvm::seq(tensor.getNumElements()))
    if (double size = std::fabs(tensor.getAsDouble(i)); !(size <= largest))
      largest = std::isnan(size) ? INFINITY : size;
  return largest;
}

bool check::isUnspecified(Operation *op, ArrayRef<Tensor> operands) {
  if (!isa<ConvOp, AttentionOp, QuantizeOp>(op) &&
      getCombiner(op) != Combiner::Mul)
    return false;
  return llvm::any_of(operands, [](const Tensor &operand) {
    return isFloat(operand.getDType()) && std::isinf(getLargest(operand));
  });
}

Noise::Noise(mlir::func::FuncOp entry) {
  SmallVector<Value> pending;
  auto mark = [&](ValueRange values) {
    for (Value value : values)
      if (isFloat(getDType(value)) && inexact.insert(value).second)
        pending.push_back(value);
  };
  entry.walk([&](Operation *op) {
    if (hasFreedom(op))
      mark(op->getResults());
    // It has no float of its own to stand for its freedom.
    if (isa<QuantizeOp>(op))
      inexact.insert(op->getResult(0));
  });
  while (!pending.empty()) {
    for (Operation *user : pending.pop_back_val().getUsers()) {
      Operation *op = isa<YieldOp>(user) ? user->getParentOp() : user;
      mark(op->getResults());
      for (mlir::Region &region : op->getRegions())
        mark(region.getArguments());
      if (auto write = dyn_cast<WriteOp>(op))
        entry.walk([&](ReadOp read) {
          if (read.getVariable() == write.getVariable())
            mark(read->getResults());
        });
    }
  }
}

void Noise::startSample(uint64_t number) { sample = state = number; }

/// SplitMix64's scrambler.
static uint64_t mix(uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/// The precision that ops on `type` compute in.
static double getEpsilon(DType type) {
  return type == DType::F64 ? 0x1p-52 : 0x1p-23;
}

/// The error that underflow can make, since a subnormal may become zero.
static double getUnderflow(DType type) {
  return type == DType::F64   ? 0x1p-1022
         : type == DType::F16 ? 0x1p-24
                              : 0x1p-126;
}

Tensor Noise::disturb(const Tensor &exact, const Allowance &allowed) {
  DType type = exact.getDType();
  double step = allowed.steps * getEpsilon(type),
         underflow = getUnderflow(type);
  double narrowing = type == DType::F16    ? 0x1p-10
                     : type == DType::BF16 ? 0x1p-7
                                           : 0;
  state = mix(state);
  Tensor result(type, exact.getShape());
  for (int64_t i : llvm::seq(exact.getNumElements())) {
    double value = exact.getAsDouble(i);
    double scale =
        std::fabs(allowed.scale ? allowed.scale->getAsDouble(i) : value);
    double most = step * scale + narrowing * std::fabs(value) + allowed.floor +
                  (scale == 0 ? 0 : underflow);
    // Real errors may be independent, or equal for equal values, or all lean
    // one way. The samples take those in turn.
    uint64_t keys[] = {uint64_t(i), std::bit_cast<uint64_t>(value), 0};
    double share = double(int64_t(mix(state + keys[sample % 3]))) * 0x1p-63;
    result.setFromDouble(i,
                         std::isfinite(value) ? value + share * most : value);
  }
  return result;
}

/// The most elements that `op` combines into one.
static double countTerms(Operation *op, ArrayRef<Tensor> operands,
                         const Tensor &result) {
  auto count = [](ArrayRef<int64_t> sizes) {
    return double(llvm::product_of(sizes));
  };
  if (isa<DotOp>(op))
    return double(operands[0].getShape().back());
  if (isa<ConvOp>(op))
    return count(operands[1].getShape().drop_front().drop_back());
  if (auto pool = dyn_cast<PoolOp>(op))
    return count(pool.getSizes());
  if (auto cumulate = dyn_cast<CumulateOp>(op))
    return double(result.getShape()[cumulate.getAxis()]);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return 1 + count(operands[1].getShape().drop_front(scatter.getBatchRank()));
  return count(operands[0].getShape()) / count(result.getShape());
}

/// The roundings that a sum of `terms` from `operands` may add up to. Different
/// terms round independently, but those that repeat round the same way.
static double getSumSteps(double terms, ArrayRef<Tensor> operands) {
  std::optional<double> repeats;
  for (const Tensor &operand : operands) {
    if (!isFloat(operand.getDType()))
      continue;
    llvm::DenseSet<uint64_t> distinct;
    double count = 0;
    for (int64_t i : llvm::seq(operand.getNumElements())) {
      // A number of a few bits adds without rounding.
      auto bits = std::bit_cast<uint64_t>(std::fabs(operand.getAsDouble(i)));
      if (std::countr_zero(bits) < 40) {
        distinct.insert(bits);
        ++count;
      }
    }
    if (count > 0)
      repeats = std::min(repeats.value_or(terms), count / distinct.size());
  }
  return std::sqrt(terms * repeats.value_or(1));
}

/// The roundings that the sums inside `op` may add up to.
static double getInnerSteps(Operation *op, ArrayRef<Tensor> operands) {
  auto along = [&](auto norm) {
    double terms = 1;
    for (int64_t axis : norm.getAxes())
      terms *= double(operands[0].getShape()[axis]);
    return getSumSteps(terms, operands);
  };
  return llvm::TypeSwitch<Operation *, double>(op)
      .Case<SoftmaxOp, LogSoftmaxOp, LayerNormOp>(along)
      .Case([&](AttentionOp) {
        ArrayRef<int64_t> keys = operands[1].getShape().take_back(2);
        return getSumSteps(double(keys[0]), operands[2]) +
               getSumSteps(double(keys[1]), operands.take_front(2));
      })
      .Default(0.0);
}

static Tensor getMagnitudes(const Tensor &tensor) {
  if (!isFloat(tensor.getDType()))
    return tensor;
  Tensor result(tensor.getDType(), tensor.getShape());
  for (int64_t i : llvm::seq(tensor.getNumElements()))
    result.setFromDouble(i, std::fabs(tensor.getAsDouble(i)));
  return result;
}

static bool mayBeWinograd(Operation *op, ArrayRef<Tensor> operands) {
  return isa<ConvOp>(op) && operands[1].getDType() == DType::F32 &&
         operands[1].getShape().drop_back(2) == ArrayRef<int64_t>{1, 3, 3};
}

Noise::Allowance Noise::getAllowance(Operation *op, ArrayRef<Tensor> operands,
                                     const SymbolValues &symbols,
                                     const Tensor &result) {
  DType type = result.getDType();
  if (getCombiner(op) == Combiner::Mul)
    return {countTerms(op, operands, result), getUnderflow(type)};
  if (getCombiner(op) == Combiner::Add) {
    // A sum rounds at the size of its terms, however much they cancel.
    Tensor scale =
        evaluate(op, llvm::map_to_vector<3>(operands, getMagnitudes), symbols);
    return {1 + getSumSteps(countTerms(op, operands, result), operands),
            mayBeWinograd(op, operands) ? kWinogradError * getLargest(result)
                                        : 0,
            scale};
  }
  double steps = kMathSteps + getInnerSteps(op, operands);
  // These two add 1 to a number that may be about -1.
  if (isa<GeluOp>(op))
    return {steps, 0, operands[0]};
  if (isa<LogSoftmaxOp>(op))
    return {steps, steps * getEpsilon(type)};
  return {isMathFunction(op) || isComposite(op) ? steps : 1};
}

Tensor Noise::operator()(Operation *op, ArrayRef<Tensor> operands,
                         const SymbolValues &symbols) {
  if (!inexact.contains(op->getResult(0)))
    return evaluate(op, operands, symbols);
  SmallVector<Tensor, 4> given(operands);
  if (isa<QuantizeOp>(op)) {
    // A number that is all but halfway may take either level.
    given[0] = disturb(given[0], {/*steps=*/4});
    return evaluate(op, given, symbols);
  }
  if (disturbsOperands(op)) {
    Allowance allowed = {2 + getInnerSteps(op, operands)};
    for (Tensor &operand : given)
      operand = disturb(operand, allowed);
  }
  Tensor result = evaluate(op, given, symbols);
  if (result.getNumElements() == 0 || (!hasFreedom(op) && !rounds(op)))
    return result;
  return disturb(result, getAllowance(op, operands, symbols, result));
}
