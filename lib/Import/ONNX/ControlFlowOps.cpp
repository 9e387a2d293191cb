//===- ControlFlowOps.cpp - If and Scan -----------------------------------===//

#include "Forms.h"
#include "OpTable.h"
#include "Order.h"
#include "Subgraphs.h"

using namespace kiln;
using namespace kiln::onnx;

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
    for (StringRef name : order.used.keys())
      ++both.used[name];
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
