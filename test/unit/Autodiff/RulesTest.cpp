//===- RulesTest.cpp - The gradient of each op ----------------------------===//

#include "Kiln/Autodiff/Rules.h"
#include "Check.h"
#include "Kiln/IR/AllReduce.h"
#include "Kiln/Transforms/Rewriting.h"

#include <gtest/gtest.h>

#include <cmath>

using namespace kiln;
using namespace kiln::autodiff;
using Numbers = std::vector<double>;

static constexpr std::array kCombiners = {Combiner::Add, Combiner::Mul,
                                          Combiner::Max, Combiner::Min};

/// Checks the sine of a formula of the inputs `x`, whose shapes follow. The
/// sine gives a linear op a second derivative.
#define CHECK_FORMULA(formula, ...)                                            \
  do {                                                                         \
    SCOPED_TRACE(#formula);                                                    \
    checkDerivatives([&](Terms x) { return apply<SinOp>(formula); },           \
                     Shapes{__VA_ARGS__});                                     \
  } while (false)

#define GRADIENT_AT(formula, ...)                                              \
  getGradientAt([&](Terms x) { return formula; }, {__VA_ARGS__})

TEST(Rules, CoverEveryOp) {
  MLIRContext context;
  context.loadDialect<KilnDialect>();
  auto names = context.getRegisteredOperationsByDialect("kiln");
  EXPECT_GT(names.size(), 60u);
  for (mlir::OperationName name : names)
    EXPECT_TRUE(getRules().covers(name))
        << name.getStringRef().str() << " needs an entry in Kiln/Autodiff";
}

template <typename... Ops>
static void checkUnary(double scale, double offset) {
  (
      [&] {
        SCOPED_TRACE(Ops::getOperationName().str());
        CHECK_FORMULA(apply<Ops>(x[0] * scale + offset), {2, 5});
      }(),
      ...);
}

TEST(Rules, Unary) {
  checkUnary<NegOp, AbsOp, FloorOp, CeilOp, RoundOp, ExpOp, Expm1Op, SigmoidOp,
             ErfOp, SinOp, CosOp, AtanOp, SinhOp, CoshOp, TanhOp, AsinhOp>(2,
                                                                           0);
  checkUnary<TanOp, AsinOp, AcosOp, AtanhOp, Log1pOp>(0.8, 0);
  checkUnary<SqrtOp, LogOp, AcoshOp>(1, 2.2);
}

TEST(Rules, Binary) {
  CHECK_FORMULA((x[0] + x[1]) * (x[0] - x[1]), {6}, {6});
  CHECK_FORMULA(x[0] / (x[1] + 2), {6}, {6});
  CHECK_FORMULA(apply<RemOp>(x[0] * 9, x[1] + 2), {6}, {6});
  CHECK_FORMULA(apply<PowOp>(x[0] + 1.5, x[1] * 2), {6}, {6});
  CHECK_FORMULA(apply<PowOp>(x[0], 3) + apply<PowOp>(2, x[0]), {6});
  CHECK_FORMULA(apply<MaxOp>(x[0], x[1]) + apply<MaxOp>(0, x[0]), {6}, {6});
  CHECK_FORMULA(apply<MinOp>(x[0], x[1]) + apply<MinOp>(x[0], 0.1), {6}, {6});
  CHECK_FORMULA(where(x[0] < x[1], x[0] * x[1], x[1]), {6}, {6});
  CHECK_FORMULA(apply<OpaqueOp>(x[0]), {6});
}

TEST(Rules, Views) {
  CHECK_FORMULA(place(x[0], x[1].getShape(), 1) * x[1], {3}, {2, 3, 4});
  CHECK_FORMULA(
      regroup(moveAxis(x[0], 0, 2), 0, 2, x[0].getDim(1) * x[0].getDim(2)),
      {2, 3, 4});
  CHECK_FORMULA(reverse(slice(x[0], 1, 1, x[0].getDim(1) - 2), 0), {3, 5});
  CHECK_FORMULA(slice(slice(x[0], 0, 1, 3, 2), 1, 6, 3, -3), {7, 7});
  CHECK_FORMULA(slice(x[0], 0, 4, 3, -1) + slice(x[0], 0, 1, 3), {6});
  CHECK_FORMULA(slice(x[0], 0, 9, maximum(x[0].getDim(0) - 9, 0)), {6});
  // Parts that leave gaps, that overlap, and that lie along another axis.
  CHECK_FORMULA(slice(x[0], 0, 1, 2) * slice(x[0], 0, 4, 2) *
                    slice(x[0], 0, 3, 2) *
                    transposeMatrix(slice(x[0], 1, 0, 2)),
                {7, 7});
}

TEST(Rules, PadAndConcat) {
  CHECK_FORMULA(x[0].emit<PadOp>(x[0].getValue(), x[1].getValue(), Shape{1, 0},
                                 Shape{2, x[0].getDim(0)}),
                {2, 3}, {});
  CHECK_FORMULA(x[0].emit<ConcatOp>(SmallVector<Value>{x[0], x[1], x[0]}, 1),
                {2, 3}, {2, 4});
}

TEST(Rules, GatherAndScatter) {
  // Indices repeat, and lie outside the axis.
  auto indices = [](Term like, ArrayRef<Dim> shape) {
    return reshape(integers(like, 6, {1, 3, 1, -1, 9, 9}), shape);
  };
  CHECK_FORMULA(gather(x[0], indices(x[0], {2, 3}), 1), {2, 4, 3});
  CHECK_FORMULA(gather(x[0], indices(x[0], {x[0].getDim(0), 3}), 2, 1),
                {2, 3, 4});
  SmallVector<std::optional<Combiner>> ways(kCombiners.begin(),
                                            kCombiners.end());
  ways.emplace_back();
  for (std::optional<Combiner> way : ways) {
    CHECK_FORMULA(scatter(x[0], indices(x[0], x[1].getDim(1)), x[1], 1, 0, way),
                  {2, 4, 3}, {2, 6, 3});
    CHECK_FORMULA(scatter(x[0], indices(x[0], {x[1].getDim(0), x[1].getDim(2)}),
                          x[1], 2, 1, way),
                  {2, 5, 4}, {2, 5, 3});
  }
}

static Term cumulate(Combiner combiner, Term x, int64_t axis) {
  return x.emit<CumulateOp>(combiner, x.getValue(), axis);
}

TEST(Rules, Reductions) {
  for (Combiner way : kCombiners) {
    CHECK_FORMULA(reduce(way, x[0], {0, 2}), {2, 3, 2});
    CHECK_FORMULA(cumulate(way, x[0], 1), {2, 5, 3});
  }
}

TEST(Rules, Dot) {
  CHECK_FORMULA(dot(x[0], x[1]), {3}, {3, 4});
  CHECK_FORMULA(dot(x[0], transposeMatrix(x[1])), {2, 5, 3}, {4, 3});
  CHECK_FORMULA(dot(x[0], x[1]), {2, 3}, {2, 3, 4});
  CHECK_FORMULA(dot(x[0], x[1]), {2, 2, 5, 3}, {2, 3, 4});
  CHECK_FORMULA(dot(x[0], x[1]), {0, 3}, {3, 4});
}

/// Strides and dilations with and without common factors, padding wider than a
/// window, and input that no window reaches.
static SmallVector<Window, 0> getWindows() {
  return {{{1, 1}, {1, 1}, {1, 0}, {1, 0}}, {{2, 3}, {1, 1}, {0, 0}, {0, 0}},
          {{2, 1}, {2, 2}, {1, 2}, {0, 1}}, {{3, 2}, {2, 3}, {4, 0}, {3, 5}},
          {{4, 1}, {1, 1}, {1, 4}, {0, 0}}, {{2, 3}, {1, 1}, {0, 0}, {1, 2}}};
}

static Term conv(Term x, Term filter, const Window &window) {
  x = regroup(x, x.getRank() - 2, 2, product(x.getShape().take_back(2)));
  return x.emit<ConvOp>(x.getValue(), filter.getValue(), window);
}

TEST(Rules, Conv) {
  for (const Window &window : getWindows())
    CHECK_FORMULA(conv(x[0], x[1], window), {2, 5, 7, 2, 3}, {2, 2, 3, 3, 2});
  CHECK_FORMULA(conv(x[0], x[1], {{2}, {1}, {0}, {0}}), {2, 6, 1, 3},
                {1, 1, 3, 4});
  CHECK_FORMULA(conv(x[0], x[1], {{1}, {1}, {1}, {1}}), {2, 6, 4, 1},
                {4, 3, 1, 1});
}

static Term pool(Combiner combiner, Term x, ArrayRef<int64_t> sizes,
                 const Window &window) {
  return x.emit<PoolOp>(combiner, x.getValue(), sizes, window);
}

TEST(Rules, Pool) {
  // A window of padding alone gives an infinity, which the tanh tames.
  for (const Window &window : getWindows())
    for (Combiner way : kCombiners)
      CHECK_FORMULA(apply<TanhOp>(pool(way, x[0], {2, 3}, window)),
                    {2, 5, 7, 2});
}

TEST(Rules, PoolOfRelu) {
  for (const Window &window : getWindows())
    CHECK_FORMULA(apply<TanhOp>(pool(Combiner::Max, apply<MaxOp>(x[0] - 0.6, 0),
                                     {2, 3}, window)),
                  {2, 5, 7, 2});
}

TEST(Rules, Composites) {
  llvm::APFloat small(0.01);
  Axes axes = {0, 2};
  CHECK_FORMULA(x[0].emit<SoftmaxOp>(x[0].getValue(), axes), {2, 3, 4});
  CHECK_FORMULA(x[0].emit<LogSoftmaxOp>(x[0].getValue(), axes), {2, 3, 4});
  CHECK_FORMULA(x[0].emit<LayerNormOp>(x[0].getValue(), axes, small),
                {2, 3, 4});
  CHECK_FORMULA(
      x[0].emit<BatchNormOp>(x[0], x[1], x[2], x[3], x[4] + 2, 1, small),
      {2, 3, 4}, {3}, {3}, {3}, {3});
  for (bool flag : {false, true}) {
    CHECK_FORMULA(x[0].emit<GeluOp>((x[0] * 3).getValue(), flag), {9});
    CHECK_FORMULA(x[0].emit<AttentionOp>(getTensorType(x[0]), x[0], x[1], x[2],
                                         flag ? x[3].getValue() : Value(),
                                         llvm::APFloat(0.7), flag),
                  {2, 3, 4}, {2, 5, 4}, {2, 5, 4}, {2, 3, 5});
  }
}

//===----------------------------------------------------------------------===//
// Where finite differences cannot tell
//===----------------------------------------------------------------------===//

TEST(Kinks, Elementwise) {
  EXPECT_EQ(GRADIENT_AT(apply<AbsOp>(x[0]), -2, 0, 3), (Numbers{-1, 0, 1}));
  EXPECT_EQ(GRADIENT_AT(apply<MinOp>(apply<MaxOp>(x[0], 0), 6), -1, 0, 3, 6, 7),
            (Numbers{0, 0, 1, 0, 0}));
  EXPECT_EQ(GRADIENT_AT(apply<MaxOp>(x[0], x[0] * 3), -1, 0, 1),
            (Numbers{1, 2, 3}));
  EXPECT_EQ(GRADIENT_AT(where(x[0] > 0, x[0], 0) * INFINITY, -1), Numbers{0});
  EXPECT_EQ(GRADIENT_AT(apply<StopGradientOp>(x[0]) * x[0], 5), Numbers{5});
  EXPECT_EQ(GRADIENT_AT(convert(x[0], DType::F16) * 3, 1), Numbers{3});
}

TEST(Kinks, Powers) {
  EXPECT_EQ(GRADIENT_AT(apply<PowOp>(x[0], 0), 0, -2), (Numbers{0, 0}));
  EXPECT_EQ(GRADIENT_AT(apply<PowOp>(x[0], 2), 0, -2), (Numbers{0, -4}));
  auto power = [](Terms x) {
    return apply<PowOp>(slice(x[0], 0, 0, 1), slice(x[0], 0, 1, 1));
  };
  EXPECT_EQ(getGradientAt(power, {0, 0}), (Numbers{0, 0}));
  EXPECT_EQ(getGradientAt(power, {0, 1}), (Numbers{1, 0}));
  EXPECT_EQ(getGradientAt(power, {0, 2}), (Numbers{0, 0}));
}

TEST(Kinks, Ties) {
  EXPECT_EQ(GRADIENT_AT(reduce(Combiner::Max, x[0], 0), 2, 1, 2),
            (Numbers{0.5, 0, 0.5}));
  EXPECT_EQ(GRADIENT_AT(cumulate(Combiner::Max, x[0], 0), 2, 2, 1),
            (Numbers{1, 2, 0}));
  // Tiles, and then a window that begins in the padding.
  for (const Window &window : {Window{{2, 2}, {1, 1}, {0, 0}, {0, 0}},
                               Window{{3, 3}, {1, 1}, {1, 1}, {0, 0}}}) {
    auto maxPool = [&](Terms x) {
      return pool(Combiner::Max, reshape(x[0], {1, 2, 2, 1}), window.strides,
                  window);
    };
    EXPECT_EQ(getGradientAt(maxPool, {1, 2, 2, 2}), (Numbers{0, 1, 0, 0}));
    EXPECT_EQ(getGradientAt(maxPool, Numbers(4, -INFINITY)),
              (Numbers{1, 0, 0, 0}));
  }
}

TEST(Kinks, ProductsWithZeros) {
  Function reduced = [](Terms x) { return reduce(Combiner::Mul, x[0], 0); };
  Function scattered = [](Terms x) {
    return scatter(slice(x[0], 0, 0, 1), integers(x[0], 2, {0, 0}),
                   slice(x[0], 0, 1, 2), 0, 0, Combiner::Mul);
  };
  for (const Function &product : {reduced, scattered}) {
    EXPECT_EQ(getGradientAt(product, {2, 0, 3}), (Numbers{0, 6, 0}));
    EXPECT_EQ(getGradientAt(product, {0, 0, 3}), (Numbers{0, 0, 0}));
  }
  EXPECT_EQ(GRADIENT_AT(cumulate(Combiner::Mul, x[0], 0), 2, 0, 3),
            (Numbers{1, 8, 0}));
}

TEST(Kinks, Saturation) {
  auto crossEntropy = [](Terms x) {
    return -slice(x[0].emit<LogSoftmaxOp>(x[0].getValue(), Axes{0}), 0, 0, 1);
  };
  EXPECT_EQ(getGradientAt(crossEntropy, {-1e4, 1e4, -INFINITY}),
            (Numbers{-1, 1, 0}));
  EXPECT_EQ(
      GRADIENT_AT(apply<SigmoidOp>(x[0]) + apply<TanhOp>(x[0]), -1e4, 1e4),
      (Numbers{0, 0}));
  for (bool approximate : {false, true})
    EXPECT_EQ(
        GRADIENT_AT(x[0].emit<GeluOp>(x[0].getValue(), approximate), -1e4, 1e4),
        (Numbers{0, 1}));
}

TEST(Rules, AllReduceOnOneRank) {
  for (Combiner combiner : {Combiner::Add, Combiner::Max, Combiner::Min})
    CHECK_FORMULA(x[0].emit<AllReduceOp>(combiner, x[0].getValue()), {2, 3});
}
