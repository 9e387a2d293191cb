// Fits y = 2 x0 - 3 x1 + 0.5 with the C++ graph API. After `./dev build`:
//   g++ examples/regression/regression.cpp @build/kiln-graph.flags -o fit

#include "kiln/Graph.h"

#include <cstdio>

using namespace kiln::graph;

int main() {
  Graph graph;
  Tensor x = graph.placeholder("x", {"batch", 2});
  Tensor y = graph.placeholder("y", {"batch"});
  Variable w = graph.variable("w", {2}, Initializer::normal(0.1));
  Variable b = graph.variable("b", {}, Initializer::constant(0));
  Tensor prediction = matmul(x, w) + b;

  Optimizer sgd(graph, {OptimizerOptions::Kind::SGD, /*learningRate=*/0.1});
  Tensor loss = sgd.minimize(meanSquaredError(prediction, y));
  Function train = graph.compile({x, y}, {loss});

  Array xs({4, 2}, {1.f, 0.f, 0.f, 1.f, -1.f, -1.f, 2.f, -1.f});
  Array ys({4}, {2.5f, -2.5f, 1.5f, 7.5f});
  for (int step = 0; step < 200; ++step) {
    double value = train({xs, ys})[0].item();
    if (step % 40 == 0)
      std::printf("step %3d  loss %.6f\n", step, value);
  }

  std::vector<float> slopes = w.value().values<float>();
  std::printf("w = %.3f %.3f  b = %.3f\n", slopes[0], slopes[1],
              b.value().item());
  Array guess = graph.evaluate(prediction, {{x, Array({1, 2}, {10.f, 1.f})}});
  std::printf("f(10, 1) = %.2f\n", guess.item());
}
