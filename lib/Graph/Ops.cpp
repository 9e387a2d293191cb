//===- Ops.cpp - Reductions, shapes, contractions and norms ---------------===//

#include "Record.h"

#include "kiln/Builder/Windows.h"

namespace kiln::graph {

using namespace detail;
using build::Axes;

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// In increasing order. No axes mean all.
static Axes chooseAxes(Expr x, ArrayRef<int64_t> axes) {
  Axes chosen = axes.empty() ? build::axisRange(0, x.getRank())
                             : build::resolveAxes(axes, x.getRank());
  llvm::sort(chosen);
  return chosen;
}

static Tensor reduce(const char *name, Combiner combiner, const Tensor &x,
                     const Ints &axes, bool keepDims) {
  return recordOne({name, {x}}, [=](const Site &site) {
    Expr input = site[0];
    if (combiner == Combiner::Add && input.getDType() == ElementType::Bool)
      input = convert(input, ElementType::I64);
    return build::reduce(combiner, input, chooseAxes(input, axes), keepDims);
  });
}

Tensor sum(const Tensor &x, const Ints &axes, bool keepDims) {
  return reduce("sum", Combiner::Add, x, axes, keepDims);
}

Tensor max(const Tensor &x, const Ints &axes, bool keepDims) {
  return reduce("max", Combiner::Max, x, axes, keepDims);
}

Tensor min(const Tensor &x, const Ints &axes, bool keepDims) {
  return reduce("min", Combiner::Min, x, axes, keepDims);
}

Tensor mean(const Tensor &x, const Ints &axes, bool keepDims) {
  return recordOne({"mean", {x}}, [=](const Site &site) {
    expectFloat(site[0], "the operand");
    return build::mean(site[0], chooseAxes(site[0], axes), keepDims);
  });
}

Tensor argMax(const Tensor &x, int64_t axis) {
  return recordOne({"argMax", {x}}, [=](const Site &site) {
    return argReduce(Combiner::Max, site[0], axis, /*keepDims=*/false);
  });
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

Tensor reshape(const Tensor &x, const Shape &shape) {
  return recordOne({"reshape", {x}, shape}, [](const Site &site) {
    return build::reshape(site[0], site.sizes);
  });
}

Tensor transpose(const Tensor &x, const Ints &permutation) {
  Axes order(permutation.begin(), permutation.end());
  if (order.empty())
    order = llvm::to_vector(llvm::reverse(build::axisRange(0, x.rank())));
  return recordOne({"transpose", {x}}, [=](const Site &site) {
    return build::transpose(site[0], order);
  });
}

Tensor broadcastTo(const Tensor &x, const Shape &shape) {
  return recordOne({"broadcastTo", {x}, shape}, [](const Site &site) {
    for (Size size : site.sizes)
      requireSize(site.builder, size, "a size");
    return build::broadcastTo(site[0], site.sizes);
  });
}

Tensor slice(const Tensor &x, int64_t axis, const Dim &begin, const Dim &end,
             int64_t stride) {
  if (stride < 1)
    refuse("slice: the stride must be positive, but is ", stride);
  return recordOne({"slice", {x}, {begin, end}}, [=](const Site &site) {
    return build::slice(site[0], axis, site.sizes[0], site.sizes[1], stride);
  });
}

Tensor concat(const Tensors &parts, int64_t axis) {
  return recordOne({"concat", parts}, [=](const Site &site) {
    return build::concat(site.operands, axis);
  });
}

Tensor gather(const Tensor &x, const Tensor &indices, int64_t axis) {
  return recordOne({"gather", {x, indices}}, [=](const Site &site) {
    return build::gather(site[0], site[1], axis);
  });
}

//===----------------------------------------------------------------------===//
// Contractions and windows
//===----------------------------------------------------------------------===//

Tensor matmul(const Tensor &a, const Tensor &b) {
  return recordOne({"matmul", {a, b}}, [](const Site &site) {
    return build::matmul(site[0], site[1]);
  });
}

Tensor einsum(const std::string &equation, const Tensors &operands) {
  return recordOne({"einsum", operands}, [=](const Site &site) {
    return build::einsum(equation, site.operands);
  });
}

static build::WindowOptions getWindow(const WindowOptions &options,
                                      ArrayRef<int64_t> defaultStrides = {}) {
  build::WindowOptions window;
  window.strides = Axes(options.strides.empty() ? defaultStrides
                                                : ArrayRef(options.strides));
  window.dilations = Axes(ArrayRef(options.dilations));
  window.low = window.high = Axes(ArrayRef(options.padding));
  return window;
}

Tensor conv(const Tensor &x, const Tensor &filter, const WindowOptions &options,
            int64_t groups) {
  if (groups < 1)
    refuse("conv: the number of groups must be positive, but is ", groups);
  return recordOne({"conv", {x, filter}}, [=](const Site &site) {
    expectRankAtLeast(site[0], 3, "the input");
    expectRank(site[1], site[0].getRank(), "the filter");
    Expr grouped = moveAxis(splitAxis(site[1], -1, {groups, -1}), -2, 0);
    return build::conv(site[0], grouped, getWindow(options));
  });
}

Tensor maxPool(const Tensor &x, const Ints &window,
               const WindowOptions &options) {
  return recordOne({"maxPool", {x}}, [=](const Site &site) {
    return pool(Combiner::Max, site[0], window, getWindow(options, window));
  });
}

Tensor averagePool(const Tensor &x, const Ints &window,
                   const WindowOptions &options) {
  return recordOne({"averagePool", {x}}, [=](const Site &site) {
    expectFloat(site[0], "the input");
    return build::averagePool(site[0], window, getWindow(options, window),
                              /*countPadding=*/false);
  });
}

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

template <typename NormOp, typename... Attributes>
static Tensor applyNorm(const char *name, const Tensor &x, const Ints &axes,
                        const Attributes &...attributes) {
  return recordOne({name, {x}}, [=](const Site &site) {
    expectFloat(site[0], "the input");
    expectRankAtLeast(site[0], 1, "the input");
    return site.builder.create<NormOp>(
        site[0].getValue(), chooseAxes(site[0], axes), attributes...);
  });
}

Tensor softmax(const Tensor &x, int64_t axis) {
  return applyNorm<SoftmaxOp>("softmax", x, {axis});
}

Tensor logSoftmax(const Tensor &x, int64_t axis) {
  return applyNorm<LogSoftmaxOp>("logSoftmax", x, {axis});
}

Tensor normalize(const Tensor &x, const Ints &axes, double epsilon) {
  return applyNorm<LayerNormOp>("normalize", x, axes, llvm::APFloat(epsilon));
}

Tensor batchNorm(const Tensor &x, const Tensor &scale, const Tensor &bias,
                 const Tensor &mean, const Tensor &variance, double epsilon) {
  return recordOne(
      {"batchNorm", {x, scale, bias, mean, variance}}, [=](const Site &site) {
        Expr input = site[0];
        expectFloat(input, "the input");
        auto getVector = [&](size_t index, StringRef what) {
          expectSameType(input, site[index]);
          return conform(site[index], input.getDim(-1), what).getValue();
        };
        Value vectors[] = {getVector(1, "the scale"), getVector(2, "the bias"),
                           getVector(3, "the mean"),
                           getVector(4, "the variance")};
        return site.builder.create<BatchNormOp>(
            input.getValue(), vectors[0], vectors[1], vectors[2], vectors[3],
            input.getRank() - 1, llvm::APFloat(epsilon));
      });
}

} // namespace kiln::graph
