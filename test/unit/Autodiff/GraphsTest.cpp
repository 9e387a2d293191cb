//===- GraphsTest.cpp - Gradients of whole graphs -------------------------===//

#include "Check.h"
#include "Kiln/Transforms/Rewriting.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

using namespace kiln;
using namespace kiln::autodiff;

static Term squash(Term x) { return apply<TanhOp>(x); }

TEST(ControlFlow, BranchNotTakenCannotSpoil) {
  auto function = [](Terms x) {
    return ifElse(
        total(x[0]) > 0, [&] { return apply<SqrtOp>(x[0]); },
        [&] { return x[0] * x[0]; });
  };
  EXPECT_EQ(getGradientAt(function, {-3}), std::vector<double>{-6});
  EXPECT_EQ(getGradientAt(function, {4}), std::vector<double>{0.25});
}

TEST(ControlFlow, RecurrentNetwork) {
  for (bool reverse : {false, true})
    for (int64_t length : {0, 4})
      checkDerivatives(
          [&](Terms x) {
            Terms y = scan({x[0], x[0]}, {x[1]}, reverse, [&](Terms a) {
              Term next = squash(dot(a[0], x[2]) + a[2]);
              return Terms{next, a[0], next * a[1]};
            });
            return y[0] * y[1] + sum(squash(y[2]), 0);
          },
          {{3}, {length, 3}, {3, 3}});
}

TEST(ControlFlow, TripCountFromData) {
  // Squares x until it reaches 100.
  auto function = [](Terms x) {
    return loop(total(x[0]) < 100, x, [](Terms a) {
      Term next = a[0] * a[0];
      return Terms{total(next) < 100, next};
    })[0];
  };
  EXPECT_EQ(getGradientAt(function, {2}), std::vector<double>{8 * 128});
  EXPECT_EQ(getGradientAt(function, {20}), std::vector<double>{40});
  EXPECT_EQ(getGradientAt(function, {200}), std::vector<double>{1});
}

TEST(ControlFlow, UnusedCarriedValueCannotSpoil) {
  auto function = [](Terms x) {
    return scan({x[0], x[0]}, x, false, [](Terms a) {
      return Terms{a[0] * 2, apply<SqrtOp>(a[1])};
    })[0];
  };
  EXPECT_EQ(getGradientAt(function, {0, -1}), (std::vector<double>{4, 4}));
}

TEST(Graphs, DeepDiamondsNeedNeitherStackNorTime) {
  auto function = [](Terms x) {
    Term y = x[0];
    for (int i = 0; i < 20000; ++i)
      y = (y + y) * 0.5;
    return y;
  };
  EXPECT_EQ(getGradientAt(function, {3}), std::vector<double>{1});
}

namespace {
/// Grows a graph of square matrices whose elements stay near 1 in size.
class RandomGraph {
public:
  explicit RandomGraph(unsigned seed) : random(seed) {}

  Term grow(Terms pool, int steps, int depth) {
    for (int i = 0; i < steps; ++i) {
      Term a = pool.back(), b = pool[choose(pool.size())];
      pool.push_back(depth > 0 && choose(4) == 0
                         ? addRegion(pool, a, b, depth - 1)
                         : addOp(a, b));
    }
    return pool.back();
  }

private:
  int64_t choose(size_t count) { return int64_t(random() % count); }

  Term addOp(Term a, Term b) {
    int64_t axis = choose(2);
    switch (choose(10)) {
    case 0:
      return squash(dot(a, b));
    case 1:
      return a * b + 0.3;
    case 2:
      return apply<SinOp>(a) - transposeMatrix(b) * 0.5;
    case 3:
      return a / (b * b + 1);
    case 4:
      return a.emit<SoftmaxOp>((a + b).getValue(), Axes{axis});
    case 5:
      return a.emit<LayerNormOp>(a.getValue(), Axes{axis}, llvm::APFloat(0.5));
    case 6:
      return apply<MaxOp>(a, b * 0.7 - 0.1);
    case 7:
      return a - broadcast(reduce(Combiner(choose(4)), squash(b), axis),
                           a.getShape(), axis);
    case 8:
      return pad(slice(a, axis, 1, a.getDim(axis) - 1), axis, 0, 1) +
             reverse(b, axis) * 0.5;
    default:
      return a.emit<GeluOp>(a.getValue(), axis == 0) + b * 0.5;
    }
  }

  Term addRegion(const Terms &pool, Term a, Term b, int depth) {
    auto nest = [&](const Terms &more) {
      Terms inner = pool;
      llvm::append_range(inner, more);
      return squash(grow(inner, 3, depth));
    };
    switch (choose(3)) {
    case 0:
      return ifElse(
          total(b) > 0.123, [&] { return nest({}); },
          [&] { return choose(2) ? nest({b}) : b; });
    case 1: {
      Terms results = scan({a}, {b}, choose(2), [&](Terms x) {
        Term next = nest({place(x[1], a.getShape(), 1), x[0]});
        return Terms{next, sum(next * x[0], 0)};
      });
      return choose(2) ? results[0] : squash(results[0] + results[1]);
    }
    default: {
      // Up to three trips, as the data has it.
      Term start = apply<SinOp>(total(b)) * 2;
      return loop(start > -1.1, {a, start}, [&](Terms x) {
        Term left = x[1] - 1.3;
        return Terms{left > -1.1, nest({x[0]}) * apply<CosOp>(x[0]), left};
      })[0];
    }
    }
  }

  std::mt19937 random;
};
} // namespace

TEST(Graphs, Random) {
  unsigned count = std::getenv("KILN_TEST_ALL") ? 1000 : 60;
  for (unsigned seed = 0; seed < count; ++seed)
    checkDerivatives(
        [&](const Terms &x) {
          return RandomGraph(seed).grow(x, 10, int(seed % 3));
        },
        {{3, 3}, {3, 3}}, {seed % 2 == 0, seed % 4 < 2, seed});
}
