//===- ControlFlowOps.cpp - If, Loop and Scan -----------------------------===//

#include "Forms.h"
#include "OpTable.h"
#include "Order.h"
#include "kiln/Builder/DataSizes.h"

using namespace kiln;
using namespace kiln::onnx;
using Positions = SmallVector<int64_t>;

static Exprs getTensors(ArrayRef<Binding> values) {
  Exprs tensors;
  for (const Binding &value : values) {
    if (!value.tensor)
      fail("a condition, a scan output and the state of Scan must be tensors, "
           "but one is ",
           value.describe());
    tensors.push_back(value.tensor);
  }
  return tensors;
}

/// The node's outputs, from `first` on, that are needed.
static Positions getWanted(const Node &node, int64_t first) {
  Positions wanted = axisRange(first, node.getNumOutputs());
  llvm::erase_if(wanted, [&](int64_t i) { return !node.wants(i); });
  return wanted;
}

/// The node's first `numCarried` outputs, and the later ones that are needed.
static Positions getLoopOutputs(const Node &node, int64_t numCarried) {
  Positions outputs = axisRange(0, numCarried);
  outputs.append(getWanted(node, numCarried));
  return outputs;
}

template <typename Values>
static Binding setOutputs(Node &node, ArrayRef<int64_t> positions,
                          const Values &values) {
  for (auto [position, value] : llvm::zip_equal(positions, values))
    node.setOutput(position, value);
  return node.getOutputs().front();
}

static const proto::Graph &getSubgraph(Node &node, StringRef name,
                                       int64_t numOutputs) {
  const proto::Graph &graph = node.getGraph(name);
  if (graph.output_size() < numOutputs)
    fail("its ", name, " has ", graph.output_size(), " outputs, but needs ",
         numOutputs);
  return graph;
}

static std::optional<bool> tryGetTruth(Expr condition) {
  std::optional<Tensor> value =
      condition.getBuilder().tryGetConstant(toScalar(condition, "a condition"));
  return value ? std::optional(value->getAsInteger(0) != 0) : std::nullopt;
}

/// Where a row's size depends on data, requires it to be as declared, since the
/// rows of all trips must agree.
static Expr pinRow(Expr row, const proto::ValueInfo &declaration) {
  const auto &declared = declaration.type().tensor_type().shape().dim();
  if (declared.size() != row.getRank())
    return row;
  Shape shape(row.getShape());
  for (auto [size, given] : llvm::zip(shape, declared))
    if (given.dim_value() > 0 && row.getBuilder().dependsOnData(size))
      size = given.dim_value();
  return conform(row, shape, "a scan output");
}

//===----------------------------------------------------------------------===//
// If
//===----------------------------------------------------------------------===//

Binding onnx::importIf(Node &node) {
  Expr condition = node.getScalar(0);
  Positions wanted = getWanted(node, 0);
  auto getBranch = [&](bool isTrue) -> const proto::Graph & {
    return getSubgraph(node, isTrue ? "then_branch" : "else_branch",
                       node.getNumOutputs());
  };
  if (std::optional<bool> isTrue = tryGetTruth(condition))
    return setOutputs(node, wanted,
                      node.importSubgraph(getBranch(*isTrue), {}, wanted));

  Order both;
  for (bool isTrue : {true, false}) {
    const proto::Graph &graph = getBranch(isTrue);
    Order order = orderNodes(graph.node(), getOutputNames(graph, wanted));
    both.nodes.append(order.nodes);
    both.used.insert_range(order.used.keys());
  }
  checkSupport(condition.getValue().getContext(), node.getModel(), both);

  Builder &builder = node.getBuilder();
  bool isOnDims = builder.tryGetDims(condition).has_value();
  std::array<Bindings, 2> arms;
  SmallVector<Form, 0> forms(wanted.size());
  auto import = [&](bool isTrue) {
    arms[isTrue] = node.importSubgraph(getBranch(isTrue), {}, wanted);
    for (auto [a, b] : llvm::zip(arms[true], arms[false]))
      if (a.tensor && b.tensor && a.tensor.getRank() != b.tensor.getRank())
        fail("its branches give tensors of rank ", a.tensor.getRank(), " and ",
             b.tensor.getRank(), ", so the condition must be constant; fix ",
             isOnDims ? "the open dimensions with --dim NAME=SIZE"
                      : "the inputs it depends on with --const NAME=FILE.npy");
    for (auto [form, result] : llvm::zip(forms, arms[isTrue]))
      form.widen(builder, result);
  };
  Exprs tensors = branchInTwoSteps(condition, import, [&](bool isTrue) {
    Exprs packed;
    for (auto [form, result] : llvm::zip(forms, arms[isTrue]))
      form.pack(builder, result, packed);
    return packed;
  });
  ArrayRef<Expr> rest = tensors;
  for (auto [position, form] : llvm::zip(wanted, forms))
    node.setOutput(position, form.unpack(builder, rest));
  return node.getOutputs().front();
}

//===----------------------------------------------------------------------===//
// Loop
//===----------------------------------------------------------------------===//

namespace {
/// Thrown on finding that a loop's trip count does not decide it alone.
struct MayStopEarly : std::exception {};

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
  constexpr int64_t kMaxTrips = 4096;
  if (most > kMaxTrips && most < INT32_MAX)
    return std::nullopt;
  Bindings carried = inits;
  SmallVector<Exprs> stacks(outputs.size() - numCarried);
  Expr goOn = condition;
  for (int64_t trip = 0; trip < most; ++trip) {
    std::optional<bool> isTrue = tryGetTruth(goOn);
    if (isTrue == false)
      break;
    if (!isTrue || trip == kMaxTrips)
      return std::nullopt;
    Bindings results = importBody(builder.size(trip), carried, true);
    goOn = getTensors(results.front()).front();
    carried.assign(ArrayRef(results).slice(1, numCarried));
    for (auto [stack, row] :
         llvm::zip(stacks, llvm::drop_begin(results, 1 + numCarried)))
      stack.push_back(unsqueeze(row.tensor, {0}));
  }
  for (const Exprs &stack : stacks)
    carried.emplace_back(concat(stack, 0));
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

//===----------------------------------------------------------------------===//
// Scan
//===----------------------------------------------------------------------===//

/// An attribute with a number for each of `count` tensors, by default 0.
static SmallVector<int64_t> getPerTensor(Node &node, StringRef name,
                                         int64_t count) {
  SmallVector<int64_t> values = node.getInts(name);
  if (values.empty())
    values.resize(count);
  if (std::ssize(values) != count)
    fail("the attribute '", name, "' has ", values.size(),
         " entries, but needs ", count);
  return values;
}

/// Scans as opset 9 does, and gives the results at `outputs`.
static Exprs scanSequences(Node &node, ArrayRef<Expr> inits, Exprs inputs,
                           ArrayRef<int64_t> outputs) {
  int64_t numCarried = std::ssize(inits), numInputs = std::ssize(inputs);
  const proto::Graph &body =
      getSubgraph(node, "body", std::max(numCarried, node.getNumOutputs()));
  auto directions = getPerTensor(
      node, node.getOpset() < 9 ? "directions" : "scan_input_directions",
      numInputs);
  // The loop runs the way that the first input does.
  bool isBackward = directions.front() != 0;
  auto orient = [&](Expr x, int64_t direction) {
    return (direction != 0) == isBackward ? x : reverse(x, 0);
  };
  for (auto [input, axis, direction] :
       llvm::zip(inputs, getPerTensor(node, "scan_input_axes", numInputs),
                 directions))
    input = orient(moveAxis(input, axis, 0), direction);

  auto importRow = [&](ArrayRef<Expr> carried, ArrayRef<Expr> rows) {
    Bindings arguments(carried.begin(), carried.end());
    llvm::append_range(arguments, rows);
    Exprs results = getTensors(node.importSubgraph(body, arguments, outputs));
    Trip trip = {Exprs(ArrayRef(results).take_front(numCarried))};
    for (auto [position, row] : llvm::zip(outputs, results))
      if (position >= numCarried)
        trip.rows.push_back(pinRow(row, body.output(int(position))));
    return trip;
  };
  Exprs results = scan(
      node.getBuilder(), inputs.front().getDim(0), inits, inputs, importRow,
      {.reverse = isBackward, .hasRows = std::ssize(outputs) > numCarried});

  int64_t numStacks = body.output_size() - numCarried;
  auto axes = getPerTensor(node, "scan_output_axes", numStacks);
  directions = getPerTensor(node, "scan_output_directions", numStacks);
  for (auto [position, result] : llvm::zip(outputs, results))
    if (int64_t i = position - numCarried; i >= 0)
      result = moveAxis(orient(result, directions[i]), 0, axes[i]);
  return results;
}

Binding onnx::importScan(Node &node) {
  bool isBatched = node.getOpset() < 9;
  if (isBatched && node.hasInput(0))
    fail("the input 'sequence_lens' is not supported");
  Exprs operands;
  for (int64_t i : axisRange(isBatched ? 1 : 0, node.getNumInputs()))
    operands.push_back(node.input(i));
  int64_t numInputs = node.getInt("num_scan_inputs");
  if (numInputs < 1 || numInputs > std::ssize(operands))
    fail("'num_scan_inputs' is ", numInputs, ", but must be from 1 to ",
         operands.size());
  Positions outputs = getLoopOutputs(node, std::ssize(operands) - numInputs);
  auto scanOne = [&](ArrayRef<Expr> tensors) {
    return scanSequences(node, tensors.drop_back(numInputs),
                         Exprs(tensors.take_back(numInputs)), outputs);
  };
  if (!isBatched)
    return setOutputs(node, outputs, scanOne(operands));
  return setOutputs(node, outputs,
                    scan(node.getBuilder(), operands.front().getDim(0), {},
                         operands, [&](ArrayRef<Expr>, ArrayRef<Expr> sample) {
                           return Trip{{}, scanOne(sample)};
                         }));
}
