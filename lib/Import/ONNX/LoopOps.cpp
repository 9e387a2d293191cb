//===- LoopOps.cpp - Loop -------------------------------------------------===//

#include "Forms.h"
#include "Kiln/IR/Attachment.h"
#include "OpTable.h"
#include "Subgraphs.h"
#include "kiln/Builder/DataSizes.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace kiln;
using namespace kiln::onnx;

namespace kiln::onnx {
/// The loops that are being imported, which are inside one another.
struct Nest {
  int64_t depth = 0, unrolled = 0;
};
} // namespace kiln::onnx

namespace {
/// Thrown on finding that a loop's trip count does not decide it alone.
struct MayStopEarly : std::exception {};

/// The most trips that are unrolled: of one loop, and of all in one nest.
constexpr int64_t kMaxTrips = 4096, kMaxTripsInNest = 2 * kMaxTrips;

class LoopImporter {
public:
  explicit LoopImporter(Node &node);
  Binding run();

private:
  Bindings importBody(Expr counter, ArrayRef<Binding> carried, bool withRows);
  Trip importTrip(ArrayRef<Expr> state, std::optional<Dim> bound,
                  bool withRows);
  Exprs getInitialState();
  Exprs scanFor(Dim length, bool mustNeverStop);
  Exprs repeatUntilStop();
  Bindings roll();
  std::optional<Bindings> tryUnroll(int64_t most);

  Node &node;
  Builder &builder;
  Nest &nest;
  int64_t numCarried;
  const proto::Graph &body;
  Positions outputs;
  /// The most trips, if the node says, and the same as a size if that is known.
  Expr limit;
  std::optional<Dim> knownLimit;
  Expr condition;
  Bindings inits;
  CarriedValues values;
  bool mayStopEarly = false;
};
} // namespace

static Bindings getInits(Node &node) {
  Bindings inits;
  for (int64_t i : axisRange(2, node.getNumInputs()))
    inits.push_back(node.getBinding(i).tensor ? Binding(node.input(i))
                                              : node.getBinding(i));
  return inits;
}

LoopImporter::LoopImporter(Node &node)
    : node(node), builder(node.getBuilder()),
      nest(Attachment<Nest>::get(builder.getEntry().getContext())),
      numCarried(std::max<int64_t>(node.getNumInputs() - 2, 0)),
      body(getSubgraph(node, "body",
                       1 + std::max(numCarried, node.getNumOutputs()))),
      outputs(getLoopOutputs(node, numCarried)), inits(getInits(node)),
      values(builder, inits) {
  if (node.hasInput(0)) {
    limit = convert(node.getScalar(0), DType::I64);
    if (std::optional<Shape> dims = builder.tryGetDims(limit))
      knownLimit = builder.getFacts().simplify(maximum(dims->front(), 0));
  }
  // Exporters write "no limit" as the largest integer.
  if (knownLimit && builder.getFacts().isAtMost(INT32_MAX, *knownLimit)) {
    if (builder.getFacts().isAtMost(kMaxSymbolValue, *knownLimit))
      limit = {};
    knownLimit.reset();
  }
  condition = node.hasInput(1) ? convert(node.getScalar(1), DType::Bool)
                               : builder.splat({}, DType::Bool, 1);
}

/// Gives the condition, the carried values, and perhaps the wanted rows.
Bindings LoopImporter::importBody(Expr counter, ArrayRef<Binding> carried,
                                  bool withRows) {
  Bindings inputs = {counter, builder.splat({}, DType::Bool, 1)};
  for (auto [input, info] : llvm::zip(inputs, body.input()))
    if (info.type().tensor_type().shape().dim_size() == 1)
      input = flatten(input.tensor);
  llvm::append_range(inputs, carried);
  Positions wanted = {0};
  for (int64_t output : outputs)
    if (withRows || output < numCarried)
      wanted.push_back(output + 1);
  Bindings results = node.importSubgraph(body, inputs, wanted);
  for (auto [position, result] : llvm::zip(wanted, results))
    if (position > numCarried)
      result = pinRow(getTensors(result).front(), body.output(int(position)));
  return results;
}

/// The state of the loop is its counter, and then the node's carried values.
Exprs LoopImporter::getInitialState() {
  Exprs state = {builder.size(0)};
  state.append(values.packInits());
  return state;
}

Trip LoopImporter::importTrip(ArrayRef<Expr> state, std::optional<Dim> bound,
                              bool withRows) {
  Expr counter = state.front();
  builder.noteCounter(counter, bound);
  Bindings results =
      importBody(counter, values.enter(state.drop_front()), withRows);
  Trip trip = {
      {counter + 1},
      {},
      toScalar(getTensors(results.front()).front(), "the body's condition")};
  values.leave(ArrayRef(results).slice(1, numCarried), trip);
  trip.rows.append(getTensors(ArrayRef(results).drop_front(1 + numCarried)));
  return trip;
}

Exprs LoopImporter::scanFor(Dim length, bool mustNeverStop) {
  auto importRow = [&](ArrayRef<Expr> state, ArrayRef<Expr>) {
    Trip trip =
        importTrip(state, knownLimit.value_or(length), /*withRows=*/true);
    if (mustNeverStop && tryGetTruth(trip.condition) != true)
      throw MayStopEarly();
    return trip;
  };
  return scan(
      builder, length, getInitialState(), {}, importRow,
      {.hasRows = std::ssize(outputs) > numCarried || values.hasRows()});
}

Exprs LoopImporter::repeatUntilStop() {
  auto within = [&](Expr goOn, Expr trips) {
    return limit ? goOn & (trips < limit) : goOn;
  };
  Exprs start = getInitialState();
  return repeatWhile(
      within(condition, start.front()), start, [&](ArrayRef<Expr> state) {
        Trip trip = importTrip(state, knownLimit, /*withRows=*/false);
        trip.condition = within(trip.condition, trip.carried.front());
        return trip;
      });
}

/// Runs the loop during the import, which keeps each element of a sequence a
/// tensor of its own. That needs a constant number of trips.
std::optional<Bindings> LoopImporter::tryUnroll(int64_t most) {
  if (most > kMaxTrips && most < INT32_MAX)
    return std::nullopt;
  Bindings carried = inits;
  SmallVector<Exprs> stacks(outputs.size() - numCarried);
  Expr goOn = condition;
  for (int64_t trip = 0; trip < most; ++trip) {
    std::optional<bool> isTrue = tryGetTruth(goOn);
    if (isTrue == false)
      break;
    if (!isTrue || trip == kMaxTrips || ++nest.unrolled > kMaxTripsInNest)
      return std::nullopt;
    Bindings results = importBody(builder.size(trip), carried, true);
    goOn = getTensors(results.front()).front();
    carried.assign(ArrayRef(results).slice(1, numCarried));
    for (auto [stack, row] :
         llvm::zip(stacks, llvm::drop_begin(results, 1 + numCarried)))
      stack.push_back(unsqueeze(row.tensor, {0}));
  }
  for (const Exprs &stack : stacks) {
    // With no trips, only a loop tells the shape of a row.
    if (stack.empty())
      return std::nullopt;
    carried.emplace_back(concat(stack, 0));
  }
  return carried;
}

Bindings LoopImporter::roll() {
  Exprs results;
  if (limit && !mayStopEarly) {
    Dim length = knownLimit && tryGetTruth(condition) == true
                     ? *knownLimit
                     : builder.bindSize(where(condition, limit, 0));
    try {
      results = scanFor(length, /*mustNeverStop=*/true);
    } catch (const MayStopEarly &) {
      mayStopEarly = true;
    }
  }
  if (results.empty()) {
    values.carryAll();
    results = repeatUntilStop();
    // Only now is it known how much room the rows need.
    if (std::ssize(outputs) > numCarried) {
      undoWrites(builder, results.front().getValue().getDefiningOp());
      results = scanFor(builder.bindSize(results.front()), false);
    }
  }
  ArrayRef<Expr> rest = ArrayRef(results).drop_front();
  Bindings last = values.finish(rest);
  llvm::append_range(last, rest);
  return last;
}

Binding LoopImporter::run() {
  if (nest.depth == 0)
    nest.unrolled = 0;
  llvm::SaveAndRestore depth(nest.depth, nest.depth + 1);

  // The most trips, as long as unrolling is worth a try.
  std::optional<int64_t> most;
  if (llvm::any_of(inits, [](const Binding &init) { return !init.tensor; }))
    if (std::optional<Dim> bound = limit ? findFormula(limit) : Dim(INT64_MAX))
      most = bound->asConstant();
  auto unrollOnce = [&]() -> std::optional<Bindings> {
    std::optional<int64_t> trips = std::exchange(most, std::nullopt);
    return trips ? tryUnroll(*trips) : std::nullopt;
  };
  // A long loop that only appends has fixed shapes as a loop too.
  bool isLong = knownLimit && most > kMaxListed;
  return setOutputs(node, outputs, values.settle([&] {
    if (!isLong || !values.carriesOnlyTensors())
      if (std::optional<Bindings> results = unrollOnce())
        return *results;
    try {
      return roll();
    } catch (const BuildError &) {
      if (std::optional<Bindings> results = unrollOnce())
        return *results;
      throw;
    }
  }));
}

Binding onnx::importLoop(Node &node) { return LoopImporter(node).run(); }
