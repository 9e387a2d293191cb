//===- ControlFlow.cpp - Checks, steps, branches and loops ----------------===//

#include "Record.h"

#include "kiln/Builder/ControlFlow.h"

namespace kiln::graph {

using namespace detail;

void check(const Tensor &condition, const std::string &message) {
  record(getGraph(condition), {"check", {condition}, {}, Role::Check},
         [message](const Site &site) {
           expectBool(site[0], "the condition");
           site.builder.check(reduceAll(Combiner::Min, site[0]),
                              build::Message(message));
           return Exprs();
         });
}

static Tensors toList(const Tensor &tensor) { return {tensor}; }
static Tensors toList(Tensors tensors) { return tensors; }

template <typename Result>
static BodyFunction asBody(const std::function<Result()> &function) {
  expectFunction(function);
  return [&function](const Tensors &) { return toList(function()); };
}

//===----------------------------------------------------------------------===//
// Steps and branches
//===----------------------------------------------------------------------===//

static Tensors recordStep(GraphState &graph, BodyFunction body) {
  return record(graph, {"step", {}, {}, Role::Step, {}, {std::move(body)}},
                [](const Site &site) { return site.addBody(0); });
}

Tensor Graph::step(const std::function<Tensor()> &body) const {
  return recordStep(unwrap(*this), asBody(body)).front();
}

Tensors Graph::step(const std::function<Tensors()> &body) const {
  return recordStep(unwrap(*this), asBody(body));
}

static Tensors recordBranch(const Tensor &condition,
                            std::vector<BodyFunction> arms) {
  return record(
      getGraph(condition),
      {"cond", {condition}, {}, Role::ControlFlow, {}, std::move(arms)},
      [](const Site &site) {
        return branch(
            site[0], [&] { return site.addBody(0); },
            [&] { return site.addBody(1); });
      });
}

Tensor cond(const Tensor &condition, const std::function<Tensor()> &onTrue,
            const std::function<Tensor()> &onFalse) {
  return recordBranch(condition, {asBody(onTrue), asBody(onFalse)}).front();
}

Tensors cond(const Tensor &condition, const std::function<Tensors()> &onTrue,
             const std::function<Tensors()> &onFalse) {
  return recordBranch(condition, {asBody(onTrue), asBody(onFalse)});
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

/// The condition of a loop takes what a trip gives, before the builder has
/// compared that with what the trip took.
static Exprs addTrip(const Site &site, ArrayRef<Expr> carried) {
  Exprs next = site.addBody(1, carried);
  build::expectAlike(carried, next, "the values before and after a trip");
  return next;
}

Tensors whileLoop(const Tensors &initial,
                  const std::function<Tensor(const Tensors &)> &condition,
                  const std::function<Tensors(const Tensors &)> &body) {
  expectFunction(condition);
  expectFunction(body);
  if (initial.empty())
    refuse("whileLoop: it needs at least one value to carry");
  Op op = {"whileLoop", initial, {}, Role::ControlFlow};
  op.bodies = {[&](const Tensors &values) { return toList(condition(values)); },
               std::cref(body)};
  return record(getGraph(initial[0]), op, [](const Site &site) {
    return repeatWhile(site.addBody(0, site.operands)[0], site.operands,
                       [&](ArrayRef<Expr> carried) {
                         Exprs next = addTrip(site, carried);
                         return build::Trip{next, {}, site.addBody(0, next)[0]};
                       });
  });
}

static Exprs addScan(const Site &site, size_t carriedCount, bool reverse) {
  ArrayRef<Expr> inits = ArrayRef(site.operands).take_front(carriedCount);
  ArrayRef<Expr> inputs = ArrayRef(site.operands).drop_front(carriedCount);
  expectRankAtLeast(inputs[0], 1, "a scanned input");
  auto body = [&](ArrayRef<Expr> carried, ArrayRef<Expr> rows) {
    Exprs arguments(carried);
    llvm::append_range(arguments, rows);
    Exprs results = site.addBody(0, arguments);
    return build::Trip{Exprs(ArrayRef(results).take_front(carriedCount)),
                       Exprs(ArrayRef(results).drop_front(carriedCount))};
  };
  return build::scan(site.builder, inputs[0].getDim(0), inits, inputs, body,
                     {reverse});
}

static ScanResult split(const Tensors &all, size_t carriedCount) {
  return {ArrayRef(all).take_front(carriedCount).vec(),
          ArrayRef(all).drop_front(carriedCount).vec()};
}

ScanResult
scan(const Tensors &initial, const Tensors &inputs,
     const std::function<ScanResult(const Tensors &, const Tensors &)> &body,
     bool reverse) {
  expectFunction(body);
  if (inputs.empty())
    refuse("scan: it needs at least one input; to count trips, scan a range");
  size_t count = initial.size();
  Op op = {"scan", initial, {}, Role::ControlFlow};
  llvm::append_range(op.operands, inputs);
  op.bodies = {[&](const Tensors &arguments) {
    auto [carried, rows] = split(arguments, count);
    ScanResult trip = body(carried, rows);
    if (trip.carried.size() != count)
      refuse("scan: it carries ", count, " values, but its body gave ",
             trip.carried.size());
    llvm::append_range(trip.carried, trip.outputs);
    return trip.carried;
  }};
  return split(record(getGraph(inputs[0]), op,
                      [count, reverse](const Site &site) {
                        return addScan(site, count, reverse);
                      }),
               count);
}

} // namespace kiln::graph
