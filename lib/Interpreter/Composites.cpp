//===- Composites.cpp - Composites, by their formulas ---------------------===//

#include "Evaluation.h"
#include "Wide.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace kiln;
using namespace kiln::interpreter;

using Row = MutableArrayRef<double>;

/// Lets `update` change each set of elements that differ only along `axes`.
static Tensor mapRows(const Tensor &input, ArrayRef<int64_t> axes,
                      function_ref<void(Row)> update) {
  Sizes order = moveAxesLast(axes, input.getRank());
  Tensor rows = transpose(input, order);
  Tensor result(rows.getDType(), rows.getShape());
  std::vector<double> row(count(rows.getShape().take_back(axes.size())));
  for (int64_t first = 0; first < rows.getNumElements();
       first += std::ssize(row)) {
    load<double>(rows, first, row);
    update(row);
    store<double>(result, first, row);
  }
  return transpose(result, mlir::invertPermutationVector(order));
}

/// Subtracts the largest element from each, and returns the sum of their
/// exponentials.
static double shiftAndSum(Row row) {
  double largest = -INFINITY, sum = 0;
  for (double x : row)
    largest = combine(Combiner::Max, largest, x);
  for (double &x : row) {
    x -= largest;
    sum += std::exp(x);
  }
  return sum;
}

static void softmax(Row row) {
  double sum = shiftAndSum(row);
  for (double &x : row)
    x = std::exp(x) / sum;
}

static void logSoftmax(Row row) {
  double logSum = std::log(shiftAndSum(row));
  for (double &x : row)
    x -= logSum;
}

static void layerNorm(Row row, double epsilon) {
  auto size = double(row.size());
  double mean = std::accumulate(row.begin(), row.end(), 0.0) / size;
  double squares = 0;
  for (double &x : row) {
    x -= mean;
    squares += x * x;
  }
  for (double &x : row)
    x /= std::sqrt(squares / size + epsilon);
}

static Tensor batchNorm(BatchNormOp op, const Evaluation &e) {
  auto read = [&](int operand) { return widen<double>(e.operands[operand]); };
  std::vector<double> scale = read(1), bias = read(2), mean = read(3),
                      variance = read(4);
  double epsilon = op.getEpsilon().convertToDouble();
  return mapRows(e.operands[0], op.getAxis(), [&](Row row) {
    for (auto [c, x] : llvm::enumerate(row))
      x = (x - mean[c]) / std::sqrt(variance[c] + epsilon) * scale[c] + bias[c];
  });
}

static Tensor attention(AttentionOp op, const Evaluation &e) {
  auto read = [&](int operand) { return widen<double>(e.operands[operand]); };
  std::vector<double> query = read(0), key = read(1), value = read(2);
  int64_t m = e.shape.end()[-2], width = e.shape.back();
  int64_t n = e.operands[1].getShape().end()[-2];
  int64_t depth = e.operands[1].getShape().back();
  double scale = op.getScale().convertToDouble();
  std::vector<double> result(count(e.shape)), weights(n);
  for (int64_t row = 0; row < std::ssize(result) / width; ++row) {
    int64_t firstKey = row / m * n;
    llvm::fill(weights, 0.0);
    if (op.getBias())
      load<double>(e.operands[3], row * n, weights);
    const double *q = query.data() + row * depth;
    for (int64_t j = 0; j < n; ++j)
      weights[j] +=
          scale * std::inner_product(q, q + depth,
                                     key.data() + (firstKey + j) * depth, 0.0);
    // A mask such as -1e9 is meant to swallow the score, as it does in f32.
    if (e.type != DType::F64)
      for (double &score : weights)
        score = float(score);
    softmax(weights);
    for (int64_t j = 0; j < n; ++j) {
      double weight =
          op.getZeroNan() && std::isnan(weights[j]) ? 0 : weights[j];
      for (int64_t i = 0; i < width; ++i)
        result[row * width + i] += weight * value[(firstKey + j) * width + i];
    }
  }
  return narrow(result, e.type, e.shape);
}

std::optional<Tensor> interpreter::evaluateComposite(const Evaluation &e) {
  return llvm::TypeSwitch<Operation *, std::optional<Tensor>>(e.op)
      .Case([&](SoftmaxOp op) {
        return mapRows(e.operands[0], op.getAxes(), softmax);
      })
      .Case([&](LogSoftmaxOp op) {
        return mapRows(e.operands[0], op.getAxes(), logSoftmax);
      })
      .Case([&](LayerNormOp op) {
        double epsilon = op.getEpsilon().convertToDouble();
        return mapRows(e.operands[0], op.getAxes(),
                       [&](Row row) { layerNorm(row, epsilon); });
      })
      .Case([&](BatchNormOp op) { return batchNorm(op, e); })
      .Case([&](AttentionOp op) { return attention(op, e); })
      .Default(std::nullopt);
}
