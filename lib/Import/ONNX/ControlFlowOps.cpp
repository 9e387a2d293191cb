//===- ControlFlowOps.cpp - If, Loop and Scan -----------------------------===//

#include "OpTable.h"
#include "Order.h"
#include "kiln/Builder/ControlFlow.h"

using namespace kiln;
using namespace kiln::onnx;
using Positions = SmallVector<int64_t>;

static Exprs getTensors(ArrayRef<Binding> values) {
  Exprs tensors;
  for (const Binding &value : values) {
    if (!value.tensor)
      fail("a sequence cannot leave a branch or loop that is decided at run "
           "time; fix what decides it with --dim or --const");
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
  checkSupport(node.getModel(), both);

  bool isOnDims = node.getBuilder().tryGetDims(condition).has_value();
  SmallVector<int64_t> ranks;
  auto import = [&](bool isTrue) {
    Exprs results =
        getTensors(node.importSubgraph(getBranch(isTrue), {}, wanted));
    for (auto [rank, result] : llvm::zip(ranks, results))
      if (rank != result.getRank())
        fail("its branches give tensors of rank ", rank, " and ",
             result.getRank(), ", so the condition must be constant; fix ",
             isOnDims ? "the open dimensions with --dim NAME=SIZE"
                      : "the inputs it depends on with --const NAME=FILE.npy");
    for (Expr result : results)
      ranks.push_back(result.getRank());
    return results;
  };
  return setOutputs(node, wanted,
                    branch(
                        condition, [&] { return import(true); },
                        [&] { return import(false); }));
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
  Bindings unroll();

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
};
} // namespace

LoopImporter::LoopImporter(Node &node)
    : node(node), builder(node.getBuilder()),
      numCarried(std::max<int64_t>(node.getNumInputs() - 2, 0)),
      body(getSubgraph(node, "body",
                       1 + std::max(numCarried, node.getNumOutputs()))),
      outputs(getLoopOutputs(node, numCarried)) {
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
  for (int64_t i : llvm::seq(numCarried))
    inits.push_back(node.getBinding(i + 2).tensor ? Binding(node.input(i + 2))
                                                  : node.getBinding(i + 2));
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
  state.append(getTensors(inits));
  return state;
}

Trip LoopImporter::importTrip(ArrayRef<Expr> state, std::optional<Dim> bound,
                              bool withRows) {
  Expr counter = state.front();
  builder.noteCounter(counter, bound);
  Exprs results = getTensors(
      importBody(counter, Bindings(state.begin() + 1, state.end()), withRows));
  Trip trip = {Exprs(ArrayRef(results).take_front(1 + numCarried)),
               Exprs(ArrayRef(results).drop_front(1 + numCarried)),
               toScalar(results.front(), "the body's condition")};
  trip.carried.front() = counter + 1;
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
  return scan(builder, length, getInitialState(), {}, importRow,
              {.hasRows = std::ssize(outputs) > numCarried});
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

/// A sequence exists only during the import, so that is when the loop runs.
Bindings LoopImporter::unroll() {
  constexpr int64_t kMaxTrips = 4096;
  Bindings carried = inits;
  SmallVector<Exprs> stacks(outputs.size() - numCarried);
  Dim most = limit ? node.getDim(0, "M") : Dim(INT64_MAX);
  Expr goOn = condition;
  for (int64_t trip = 0;; ++trip) {
    std::optional<bool> isTrue = tryGetTruth(goOn);
    if (isTrue == false || builder.getFacts().isAtMost(most, trip))
      break;
    if (!isTrue || !most.isConstant() || trip == kMaxTrips)
      fail("it carries a sequence, and so needs a constant number of trips, at "
           "most ",
           kMaxTrips, "; fix what decides that with --dim or --const");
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

Binding LoopImporter::run() {
  if (llvm::any_of(inits, [](const Binding &init) { return !init.tensor; }))
    return setOutputs(node, outputs, unroll());
  Exprs results;
  if (limit) {
    Dim length = knownLimit && tryGetTruth(condition) == true
                     ? *knownLimit
                     : builder.bindSize(where(condition, limit, 0));
    try {
      results = scanFor(length, /*mustNeverStop=*/true);
    } catch (const MayStopEarly &) {
      results.clear();
    }
  }
  if (results.empty()) {
    results = repeatUntilStop();
    // Only now is it known how much room the rows need.
    if (std::ssize(outputs) > numCarried) {
      undoWrites(builder, results.front().getValue().getDefiningOp());
      results = scanFor(builder.bindSize(results.front()), false);
    }
  }
  return setOutputs(node, outputs, ArrayRef(results).drop_front());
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
