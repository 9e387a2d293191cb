//===- Checks.h - What the tests of the graph API share -------------------===//

#ifndef KILN_TEST_UNIT_GRAPH_CHECKS_H
#define KILN_TEST_UNIT_GRAPH_CHECKS_H

#include "kiln/Graph.h"

#include <cmath>
#include <gtest/gtest.h>

namespace kiln::graph {

using Numbers = std::vector<double>;

inline Array floats(const Ints &shape, const Numbers &values) {
  return {shape, std::vector<float>(values.begin(), values.end())};
}

inline Array floats(const Numbers &values) {
  return floats({std::ssize(values)}, values);
}

inline Numbers getNumbers(const Array &array) {
  auto widen = [](const auto &values) {
    return Numbers(values.begin(), values.end());
  };
  switch (array.dtype()) {
  case DType::Bool:
    return widen(array.values<bool>());
  case DType::I32:
    return widen(array.values<int32_t>());
  case DType::I64:
    return widen(array.values<int64_t>());
  case DType::F32:
    return widen(array.values<float>());
  default:
    return array.values<double>();
  }
}

inline testing::AssertionResult holds(const Array &array,
                                      const Numbers &expected) {
  Numbers actual = getNumbers(array);
  auto isClose = [](double a, double b) {
    return std::abs(a - b) <= 1e-5 * (1 + std::abs(b));
  };
  return testing::AssertionResult(std::equal(actual.begin(), actual.end(),
                                             expected.begin(), expected.end(),
                                             isClose))
         << testing::PrintToString(actual) << " for "
         << testing::PrintToString(expected);
}

inline testing::AssertionResult throws(const std::function<void()> &action,
                                       const std::string &phrase) {
  try {
    action();
  } catch (const Error &error) {
    std::string message = error.what();
    return testing::AssertionResult(message.find(phrase) != std::string::npos)
           << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

/// Runs each test in the interpreter, and again as compiled code.
class InBothModes : public testing::TestWithParam<bool> {
protected:
  using Call = std::function<std::vector<Array>(const std::vector<Array> &)>;

  Call prepare(const Tensors &inputs, const Tensors &outputs) const {
    if (GetParam())
      return graph.compile(inputs, outputs);
    return [this, inputs, outputs](const std::vector<Array> &values) {
      std::vector<Feed> feeds(inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i)
        feeds[i] = {inputs[i], values[i]};
      return graph.evaluate(outputs, feeds);
    };
  }

  struct Expectation {
    Tensor tensor;
    Numbers values;
  };

  void expect(const Tensors &inputs, const std::vector<Array> &values,
              const std::vector<Expectation> &expectations) const {
    Tensors outputs(expectations.size());
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = expectations[i].tensor;
    std::vector<Array> results = prepare(inputs, outputs)(values);
    for (size_t i = 0; i < outputs.size(); ++i)
      EXPECT_TRUE(holds(results[i], expectations[i].values)) << "output " << i;
  }

  Graph graph;
};

inline std::string getModeName(const testing::TestParamInfo<bool> &info) {
  return info.param ? "Compiled" : "Interpreted";
}

} // namespace kiln::graph

#endif // KILN_TEST_UNIT_GRAPH_CHECKS_H
