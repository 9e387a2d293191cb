//===- Quantization.cpp - Between floats and integer levels ---------------===//

#include "Kiln/IR/Quantization.h"

#include "Evaluation.h"
#include "Wide.h"

using namespace kiln;
using namespace kiln::interpreter;

/// A double holds every scale and level, those of i32 too.
static std::vector<double> getNumbers(const Tensor &tensor, int64_t first,
                                      int64_t length) {
  return withWideType(tensor.getDType(), [&]<typename W>(W) {
    std::vector<W> values(length);
    load<W>(tensor, first, values);
    return std::vector<double>(values.begin(), values.end());
  });
}

template <typename Function>
static Tensor map(const Evaluation &e, Function function) {
  constexpr int64_t kRunLength = 1024;
  Tensor result(e.type, e.shape);
  for (int64_t first = 0; first < result.getNumElements();
       first += kRunLength) {
    int64_t length = std::min(kRunLength, result.getNumElements() - first);
    std::vector<double> values = getNumbers(e.operands[0], first, length);
    std::vector<double> scales = getNumbers(e.operands[1], first, length);
    std::vector<double> zeros = getNumbers(e.operands[2], first, length);
    for (int64_t i = 0; i < length; ++i)
      values[i] = function(values[i], scales[i], zeros[i]);
    store<double>(result, first, values);
  }
  return result;
}

std::optional<Tensor> interpreter::evaluateQuantization(const Evaluation &e) {
  if (isa<DequantizeOp>(e.op))
    return map(e, [&](double level, double scale, double zero) -> double {
      auto difference = int32_t(int64_t(level - zero));
      if (e.type == DType::I32)
        return int32_t(difference * int64_t(scale));
      return float(difference) * float(scale);
    });
  auto op = dyn_cast<QuantizeOp>(e.op);
  if (!op)
    return std::nullopt;
  LevelRange levels = op.getLevelRange();
  return map(e, [=](double x, double scale, double zero) {
    double level = std::nearbyint(float(x) / float(scale)) + zero;
    return std::fmin(std::fmax(level, double(levels.lowest)),
                     double(levels.highest));
  });
}
