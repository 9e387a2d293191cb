//===- OptimizerOps.cpp - The optimizers' update ops ----------------------===//
//
// The operands are the variable and its slots, and then scalars, among which
// the gradient has its place. A sparse op has the indices of the gradient's
// rows right after it. One rule serves the dense, sparse, ref and resource ops.
//
//===----------------------------------------------------------------------===//

#include "Node.h"
#include "kiln/Builder/ControlFlow.h"

namespace kiln::tf {

/// Changes a variable and its slots, or some rows of each, given a gradient.
using Rule = function_ref<void(MutableArrayRef<Expr> state, Expr gradient)>;

/// For each of `indices`, how often it has occurred before.
static Expr countRepeats(Expr indices) {
  Builder &builder = indices.getBuilder();
  Dim count = indices.getDim(0);
  auto [sorted, order] = topK(indices, 0, count, /*largest=*/false);
  Expr places = iota(builder, count);
  Expr isRepeat = equal(sorted, lookUp(sorted, places - 1, 0));
  Expr starts = cumulate(Combiner::Max, where(isRepeat, 0, places), 0,
                         /*exclusive=*/false, /*reversed=*/false);
  return scatterElements(places, order, places - starts, 0, std::nullopt);
}

/// A row that is named twice is updated twice, so each round takes the next
/// occurrence of every index. Optimizers merge such rows, and need one round.
static Exprs updateRows(Exprs state, Expr gradient, Expr indices, Rule rule) {
  Builder &builder = indices.getBuilder();
  expectRankAtLeast(state.front(), 1, "the variable");
  expectRank(indices, 1, "the indices");
  Shape shape(state.front().getShape());
  indices = checkIndices(indices, shape.front(), /*allowNegative=*/false);
  shape.front() = indices.getDim(0);
  gradient = simplifyShape(conform(gradient, shape, "the gradient"));
  indices = simplifyShape(indices);
  Expr repeats = countRepeats(indices);
  Expr last = reduceAll(Combiner::Max, repeats);

  state.push_back(builder.size(0));
  state = repeatWhile(last >= 0, state, [&](ArrayRef<Expr> carried) {
    Expr round = carried.back();
    Exprs next;
    for (Expr whole : carried.drop_back())
      next.push_back(lookUp(whole, indices, 0));
    rule(next, gradient);
    // A scatter drops the updates whose index is out of range.
    Expr targets = where(equal(repeats, round), indices, -1);
    shape.front() = targets.getDim(0);
    for (auto [rows, whole] : llvm::zip(next, carried))
      rows = builder.create<ScatterOp>(whole.getValue(), targets.getValue(),
                                       view(rows, shape).getValue(), 0, 0,
                                       CombinerAttr());
    next.push_back(round + 1);
    return Trip{next, {}, round < last};
  });
  state.pop_back();
  return state;
}

static bool isSparse(Node &node) { return node.getOp().contains("Sparse"); }

/// The scalars, for an op with `count` variables and the gradient at `at`.
static Exprs getScalars(Node &node, int64_t count, int64_t at, size_t wanted) {
  Exprs scalars;
  for (int64_t index = count; scalars.size() < wanted; ++index)
    if (index < at || index > at + isSparse(node))
      scalars.push_back(node.getScalar(index));
  return scalars;
}

static Binding applyRule(Node &node, int64_t count, int64_t at, Rule rule) {
  Exprs state = {node.readVariable(0)};
  ArrayRef<Dim> shape = state.front().getShape();
  for (int64_t index : llvm::seq<int64_t>(1, count))
    state.push_back(conform(node.readVariable(index), shape, "a slot"));
  if (isSparse(node))
    state = updateRows(state, node.input(at), node.input(at + 1), rule);
  else
    rule(state, conform(node.input(at), shape, "the gradient"));
  for (auto [index, value] : llvm::enumerate(state))
    node.writeVariable(index, value);
  return node.getNumOutputs() ? node.getBinding(0) : Binding();
}

/// Runs `rule(variables..., gradient, scalars...)`, which changes the first.
/// `Before` scalars stand before the gradient, and `After` behind it.
template <size_t Variables, size_t Before, size_t After = 0>
static Binding update(Node &node, auto rule) {
  constexpr size_t kAt = Variables + Before;
  Exprs scalars = getScalars(node, Variables, kAt, Before + After);
  return applyRule(node, Variables, kAt,
                   [&](MutableArrayRef<Expr> state, Expr g) {
                     [&]<size_t... V, size_t... S>(std::index_sequence<V...>,
                                                   std::index_sequence<S...>) {
                       rule(state[V]..., g, scalars[S]...);
                     }(std::make_index_sequence<Variables>(),
                       std::make_index_sequence<Before + After>());
                   });
}

static Expr root(Expr x) { return apply<SqrtOp>(x); }

/// The next value of a moving average.
static Expr decay(Expr average, Expr sample, Expr rate) {
  Expr gap = sample - average;
  return average + gap * (1 - rate);
}

/// Moves `x` toward zero by `amount`, but not past it.
static Expr shrink(Expr x, Expr amount) {
  amount = apply<MaxOp>(amount, 0);
  return x - clamp(x, -amount, amount);
}

TF_IMPORTER(ApplyGradientDescent) {
  return update<1, 1>(node, [](Expr &w, Expr g, Expr lr) { w = w - g * lr; });
}

TF_IMPORTER(ApplyMomentum) {
  return update<2, 1, 1>(node, [&](Expr &w, Expr &v, Expr g, Expr lr, Expr mu) {
    v = v * mu + g;
    w = w - (node.getFlag("use_nesterov") ? v * mu + g : v) * lr;
  });
}

TF_IMPORTER(ApplyKerasMomentum) {
  return update<2, 1, 1>(node, [&](Expr &w, Expr &v, Expr g, Expr lr, Expr mu) {
    Expr step = g * lr;
    v = v * mu - step;
    w = w + (node.getFlag("use_nesterov") ? v * mu - step : v);
  });
}

/// Adam's step, for the moments `m` and `v` and the powers of their rates.
static Expr getAdamStep(Expr m, Expr v, Expr power1, Expr power2, Expr lr,
                        Expr epsilon) {
  Expr rate = lr * root(1 - power2);
  Expr scaled = m * (rate / (1 - power1));
  return scaled / (root(v) + epsilon);
}

TF_IMPORTER(ApplyAdam) {
  return update<3, 6>(node, [&](Expr &w, Expr &m, Expr &v, Expr g, Expr power1,
                                Expr power2, Expr lr, Expr beta1, Expr beta2,
                                Expr epsilon) {
    m = decay(m, g, beta1);
    v = decay(v, g * g, beta2);
    Expr direction = node.getFlag("use_nesterov") ? decay(m, g, beta1) : m;
    w = w - getAdamStep(direction, v, power1, power2, lr, epsilon);
  });
}

TF_IMPORTER(ApplyAdamWithAmsgrad) {
  return update<4, 6>(node, [](Expr &w, Expr &m, Expr &v, Expr &peak, Expr g,
                               Expr power1, Expr power2, Expr lr, Expr beta1,
                               Expr beta2, Expr epsilon) {
    m = decay(m, g, beta1);
    v = decay(v, g * g, beta2);
    peak = apply<MaxOp>(peak, v);
    w = w - getAdamStep(m, peak, power1, power2, lr, epsilon);
  });
}

TF_IMPORTER(ApplyAdaMax) {
  return update<3, 5>(node, [](Expr &w, Expr &m, Expr &v, Expr g, Expr power1,
                               Expr lr, Expr beta1, Expr beta2, Expr epsilon) {
    m = decay(m, g, beta1);
    v = v * beta2;
    v = apply<MaxOp>(v, apply<AbsOp>(g));
    Expr rate = lr / (1 - power1);
    w = w - rate * (m / (v + epsilon));
  });
}

static Expr getAdagradDivisor(Node &node, Expr &squares, Expr g) {
  if (node.getFlag("update_slots"))
    squares = squares + g * g;
  return root(squares);
}

TF_IMPORTER(ApplyAdagrad) {
  return update<2, 1>(node, [&](Expr &w, Expr &squares, Expr g, Expr lr) {
    w = w - g / getAdagradDivisor(node, squares, g) * lr;
  });
}

TF_IMPORTER(ApplyAdagradV2) {
  return update<2, 2>(
      node, [&](Expr &w, Expr &squares, Expr g, Expr lr, Expr epsilon) {
        w = w - g / (getAdagradDivisor(node, squares, g) + epsilon) * lr;
      });
}

TF_IMPORTER(ApplyAdagradDA) {
  return update<3, 0, 4>(node, [](Expr &w, Expr &sum, Expr &squares, Expr g,
                                  Expr lr, Expr l1, Expr l2, Expr step) {
    step = convert(step, w.getDType());
    sum = sum + g;
    squares = squares + g * g;
    Expr ridge = l2 * step * lr;
    Expr divisor = ridge + root(squares);
    w = -shrink(sum, l1 * step) * lr / divisor;
  });
}

TF_IMPORTER(ApplyAdadelta) {
  return update<3, 3>(node, [](Expr &w, Expr &squares, Expr &steps, Expr g,
                               Expr lr, Expr rho, Expr epsilon) {
    squares = decay(squares, g * g, rho);
    Expr scaled = root(steps + epsilon) * g;
    Expr step = scaled / root(squares + epsilon);
    w = w - step * lr;
    steps = decay(steps, step * step, rho);
  });
}

/// A step with the momentum `v`, for gradients whose variance is `spread`.
static void stepScaled(Expr &w, Expr &v, Expr step, Expr spread, Expr mu) {
  v = v * mu;
  v = v + step / root(spread);
  w = w - v;
}

TF_IMPORTER(ApplyRMSProp) {
  return update<3, 4>(node, [](Expr &w, Expr &squares, Expr &v, Expr g, Expr lr,
                               Expr rho, Expr mu, Expr epsilon) {
    squares = decay(squares, g * g, rho);
    Expr spread = squares + epsilon;
    stepScaled(w, v, g * lr, spread, mu);
  });
}

TF_IMPORTER(ApplyCenteredRMSProp) {
  return update<4, 4>(node, [](Expr &w, Expr &m, Expr &squares, Expr &v, Expr g,
                               Expr lr, Expr rho, Expr mu, Expr epsilon) {
    squares = decay(squares, g * g, rho);
    m = decay(m, g, rho);
    Expr spread = squares - m * m + epsilon;
    stepScaled(w, v, g * lr, spread, mu);
  });
}

/// The linear term takes `pulled`: the gradient with any shrinkage added.
static void followLeader(Node &node, Expr &w, Expr &squares, Expr &linear,
                         Expr g, Expr pulled, Expr lr, Expr l1, Expr l2,
                         Expr power) {
  Expr before = apply<PowOp>(squares, -power);
  squares = squares + g * g;
  Expr after = apply<PowOp>(squares, -power), growth = after - before;
  if (node.getFlag("multiply_linear_by_lr")) {
    for (Expr *term : {&pulled, &l1, &l2})
      *term = *term * lr;
  } else {
    for (Expr *term : {&after, &growth})
      *term = *term / lr;
  }
  linear = linear + (pulled - growth * w);
  Expr excess = shrink(linear, l1), divisor = after + l2 * 2;
  Expr solution = -excess / divisor;
  w = where(equal(excess, 0), 0, solution);
}

TF_IMPORTER(ApplyFtrl) {
  return update<3, 0, 4>(node, [&](Expr &w, Expr &squares, Expr &linear, Expr g,
                                   Expr lr, Expr l1, Expr l2, Expr power) {
    followLeader(node, w, squares, linear, g, g, lr, l1, l2, power);
  });
}

TF_IMPORTER(ApplyFtrlV2) {
  return update<3, 0, 5>(node, [&](Expr &w, Expr &squares, Expr &linear, Expr g,
                                   Expr lr, Expr l1, Expr l2, Expr shrinkage,
                                   Expr power) {
    followLeader(node, w, squares, linear, g, g + shrinkage * 2 * w, lr, l1, l2,
                 power);
  });
}

static Expr stepProximally(Expr w, Expr g, Expr lr, Expr l1, Expr l2) {
  w = w - g * lr;
  w = shrink(w, lr * l1);
  return w / (lr * l2 + 1);
}

TF_IMPORTER(ApplyProximalGradientDescent) {
  return update<1, 3>(node, [](Expr &w, Expr g, Expr lr, Expr l1, Expr l2) {
    w = stepProximally(w, g, lr, l1, l2);
  });
}

TF_IMPORTER(ApplyProximalAdagrad) {
  return update<2, 3>(
      node, [](Expr &w, Expr &squares, Expr g, Expr lr, Expr l1, Expr l2) {
        squares = squares + g * g;
        w = stepProximally(w, g, lr / root(squares), l1, l2);
      });
}

/// AddSign and PowerSign take longer steps where the gradient agrees in sign
/// with its average.
TF_IMPORTER(ApplyAddSign) {
  return update<2, 4>(node, [&](Expr &w, Expr &m, Expr g, Expr lr, Expr base,
                                Expr strength, Expr beta) {
    m = decay(m, g, beta);
    for (Expr x : {g, m}) {
      Expr isPositive = convert(x > 0, w.getDType());
      strength = strength * where(x < 0, -1, isPositive);
    }
    Expr factor = node.getOp().contains("Power") ? apply<ExpOp>(base * strength)
                                                 : base + strength;
    w = w - lr * factor * g;
  });
}

} // namespace kiln::tf
