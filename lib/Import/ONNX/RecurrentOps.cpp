//===- RecurrentOps.cpp - RNN, GRU and LSTM -------------------------------===//
//
// Each direction is one scan over time. The inputs of all steps are projected
// before it, so a step multiplies only by the recurrent weights.
//
//===----------------------------------------------------------------------===//

#include "OpTable.h"
#include "QuantizedInputs.h"
#include "kiln/Builder/ControlFlow.h"

#include <array>

using namespace kiln;
using namespace kiln::onnx;

namespace {
/// The positions of the inputs.
enum Input : uint8_t {
  kSequence,
  kInputWeights,
  kRecurrentWeights,
  kBias,
  kLengths,
  kFirstState,
  kPeepholes = 7
};

using Activation = std::function<Expr(Expr)>;

/// One direction of a node.
struct Cell {
  /// `count` gates of `x`, from gate `first` on, along the last axis.
  Expr getGates(Expr x, int64_t first, int64_t count = 1) const {
    return take(x, -1, hidden * first, hidden * count);
  }
  Expr activate(int64_t index, Expr x) const {
    return activations[index](clip ? clamp(x, -*clip, *clip) : x);
  }

  Dim hidden;
  /// Shaped [hidden, gates * hidden].
  Expr recurrentWeights;
  /// These may be null.
  Expr recurrentBias, peepholes;
  ArrayRef<Activation> activations;
  std::optional<double> clip;
};

/// What sets the three ops apart.
struct CellKind {
  int64_t numGates, numStates;
  ArrayRef<StringRef> defaultActivations;
  /// Whether the step adds the recurrent bias, which is otherwise in `input`.
  bool addsRecurrentBias;
  /// The next states, from these and from a step's projected input.
  function_ref<Exprs(const Cell &, ArrayRef<Expr> states, Expr input)> step;
};

class RecurrentImporter {
public:
  RecurrentImporter(Node &node, const CellKind &kind);
  Binding run();

private:
  Expr getPart(int64_t input, StringRef name, Shape shape, int64_t direction);
  Exprs getInitialStates(int64_t direction);
  Exprs runDirection(int64_t direction);

  Node &node;
  Builder &builder;
  const CellKind &kind;
  bool isBatchFirst;
  /// For each direction, whether it runs backwards.
  SmallVector<bool> isBackward;
  SmallVector<Activation> activations;
  /// Shaped [time, batch, features].
  Expr sequence;
  Dim time, batch, hidden;
  /// Null, or the number of steps of each sample, shaped [batch, 1].
  Expr lengths;
};
} // namespace

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

/// The node's activations in order. Each takes the parameters that it has from
/// the front of the lists.
static SmallVector<Activation> getActivations(Node &node,
                                              ArrayRef<StringRef> names) {
  static constexpr std::pair<StringRef, size_t> kNumParameters[] = {
      {"Affine", 2},         {"Elu", 1},
      {"HardSigmoid", 2},    {"LeakyRelu", 1},
      {"Relu", 0},           {"ScaledTanh", 2},
      {"Sigmoid", 0},        {"Softplus", 0},
      {"Softsign", 0},       {"Tanh", 0},
      {"ThresholdedRelu", 1}};
  std::array lists = {node.getFloats("activation_alpha"),
                      node.getFloats("activation_beta")};
  SmallVector<Activation> activations;
  for (StringRef name : names) {
    const auto *known = llvm::find_if(kNumParameters, [&](const auto &entry) {
      return entry.first.equals_insensitive(name);
    });
    if (known == std::end(kNumParameters))
      fail("the activation '", name, "' is not one that ONNX defines");
    std::array<std::optional<float>, 3> parameters;
    for (size_t i : llvm::seq(known->second))
      if (!lists[i].empty()) {
        parameters[i] = lists[i].front();
        lists[i].erase(lists[i].begin());
      }
    activations.emplace_back([&node, known, parameters](Expr x) {
      return applyActivation(node, known->first, x, parameters);
    });
  }
  return activations;
}

//===----------------------------------------------------------------------===//
// What the ops share
//===----------------------------------------------------------------------===//

RecurrentImporter::RecurrentImporter(Node &node, const CellKind &kind)
    : node(node), builder(node.getBuilder()), kind(kind),
      isBatchFirst(node.getFlag("layout")),
      isBackward(node.getChoice<SmallVector<bool>>(
          "direction", {{"forward", {false}},
                        {"reverse", {true}},
                        {"bidirectional", {false, true}}})),
      sequence(node.input(kSequence)) {
  SmallVector<StringRef> names = node.getStrings("activations");
  size_t count = isBackward.size() * kind.defaultActivations.size();
  while (!node.has("activations") && names.size() < count)
    llvm::append_range(names, kind.defaultActivations);
  if (names.size() < count)
    fail("it has ", names.size(), " activations, but needs ", count);
  activations = getActivations(node, names);

  expectRank(sequence, 3, "input X");
  if (isBatchFirst)
    sequence = moveAxis(sequence, 0, 1);
  time = sequence.getDim(0);
  batch = sequence.getDim(1);
  hidden = node.has("hidden_size") ? Dim(node.getInt("hidden_size"))
                                   : node.input(kRecurrentWeights).getDim(-1);
  checkShape(hidden);
  if (node.hasInput(kLengths)) {
    Expr given = conform(node.input(kLengths), batch, "input sequence_lens");
    lengths = unsqueeze(checkIndices(given, time + 1, false), {1});
  }
}

/// One direction's part, of `shape`, of an input. Null if that is left out.
Expr RecurrentImporter::getPart(int64_t input, StringRef name, Shape shape,
                                int64_t direction) {
  if (input > kRecurrentWeights && !node.hasInput(input))
    return {};
  bool isState = input >= kFirstState && input < kPeepholes;
  int64_t axis = isState && isBatchFirst ? 1 : 0;
  shape.insert(shape.begin() + axis, std::ssize(isBackward));
  Expr whole = conform(node.input(input), shape, "input " + name);
  expectSameType(whole, sequence);
  return squeeze(take(whole, axis, direction, 1), axis);
}

Exprs RecurrentImporter::getInitialStates(int64_t direction) {
  Exprs states;
  for (int64_t i : llvm::seq(kind.numStates)) {
    Expr given = getPart(kFirstState + i, i == 0 ? "initial_h" : "initial_c",
                         {batch, hidden}, direction);
    states.push_back(
        given ? given : builder.splat({batch, hidden}, sequence.getDType(), 0));
  }
  return states;
}

/// Gives the last states, and then the first state of every step.
Exprs RecurrentImporter::runDirection(int64_t direction) {
  Dim width = hidden * kind.numGates;
  auto getMatrix = [&](Input input, StringRef name, Dim depth) {
    return moveAxis(getPart(input, name, {width, depth}, direction), 0, 1);
  };
  size_t numActivations = kind.defaultActivations.size();
  Cell cell = {
      hidden,
      getMatrix(kRecurrentWeights, "R", hidden),
      {},
      getPart(kPeepholes, "P", {hidden * 3}, direction),
      ArrayRef(activations).slice(direction * numActivations, numActivations),
      node.has("clip") ? std::optional(node.getFloat("clip", 0))
                       : std::nullopt};
  Expr projected =
      matmul(sequence, getMatrix(kInputWeights, "W", sequence.getDim(2)));
  if (Expr both = getPart(kBias, "B", {width * 2}, direction)) {
    Expr bias = take(both, 0, 0, width);
    cell.recurrentBias = take(both, 0, width, width);
    projected =
        projected + (kind.addsRecurrentBias ? bias : bias + cell.recurrentBias);
  }

  Exprs inputs = {projected};
  if (lengths)
    inputs.push_back(iota(builder, time, 0, 3) < lengths);
  auto step = [&](ArrayRef<Expr> states, ArrayRef<Expr> rows) {
    Exprs next = kind.step(cell, states, rows[0]);
    Expr output = lengths ? where(rows[1], next[0], 0) : next[0];
    if (lengths)
      for (auto [after, before] : llvm::zip(next, states))
        after = where(rows[1], after, before);
    return Trip{next, {output}};
  };
  Exprs results = scan(builder, time, getInitialStates(direction), inputs, step,
                       {.reverse = isBackward[direction]});
  // As in ONNX Runtime, a sample with no steps ends with zeros.
  if (lengths)
    for (Expr &state : llvm::drop_end(results))
      state = where(lengths > 0, state, 0);
  return results;
}

Binding RecurrentImporter::run() {
  SmallVector<Exprs, 2> results;
  for (int64_t direction : llvm::seq(std::ssize(isBackward)))
    results.push_back(runDirection(direction));
  auto stack = [&](int64_t index, int64_t axis) {
    Exprs parts;
    for (const Exprs &ofDirection : results)
      parts.push_back(unsqueeze(ofDirection[index], axis));
    return concat(parts, axis);
  };
  for (int64_t i : llvm::seq(kind.numStates))
    node.setOutput(1 + i, node.narrow(stack(i, isBatchFirst ? 1 : 0)));
  Expr outputs = stack(kind.numStates, 1);
  return isBatchFirst ? moveAxis(outputs, 2, 0) : outputs;
}

//===----------------------------------------------------------------------===//
// The cells
//===----------------------------------------------------------------------===//

Binding onnx::importRNN(Node &node) {
  auto step = [](const Cell &cell, ArrayRef<Expr> states, Expr input) {
    return Exprs{
        cell.activate(0, matmul(states[0], cell.recurrentWeights) + input)};
  };
  return RecurrentImporter(node, {1, 1, {"Tanh"}, false, step}).run();
}

/// The gates are update, reset and candidate.
Binding onnx::importGRU(Node &node) {
  bool isLinearFirst = node.getFlag("linear_before_reset");
  auto step = [&](const Cell &cell, ArrayRef<Expr> states, Expr input) {
    Expr state = states[0], weights = cell.recurrentWeights;
    Expr recurrent =
        matmul(state, isLinearFirst ? weights : cell.getGates(weights, 0, 2));
    if (isLinearFirst && cell.recurrentBias)
      recurrent = recurrent + cell.recurrentBias;
    auto gate = [&](int64_t i) {
      return cell.activate(0, cell.getGates(recurrent, i) +
                                  cell.getGates(input, i));
    };
    Expr update = gate(0), reset = gate(1);
    Expr memory = isLinearFirst
                      ? reset * cell.getGates(recurrent, 2)
                      : matmul(reset * state, cell.getGates(weights, 2));
    Expr candidate = cell.activate(1, memory + cell.getGates(input, 2));
    return Exprs{(1 - update) * candidate + update * state};
  };
  return RecurrentImporter(node,
                           {3, 1, {"Sigmoid", "Tanh"}, isLinearFirst, step})
      .run();
}

Binding onnx::importLSTM(Node &node) {
  return importLSTMWith(node, [](Expr state) { return state; });
}

/// The gates are input, output, forget and candidate.
Binding onnx::importLSTMWith(Node &node, function_ref<Expr(Expr)> prepare) {
  bool isCoupled = node.getFlag("input_forget");
  auto step = [&](const Cell &cell, ArrayRef<Expr> states, Expr input) {
    Expr sums = matmul(prepare(states[0]), cell.recurrentWeights) + input;
    auto gate = [&](int64_t i, Expr memory) {
      Expr sum = cell.getGates(sums, i);
      return cell.activate(
          0, cell.peepholes ? sum + cell.getGates(cell.peepholes, i) * memory
                            : sum);
    };
    Expr admit = gate(0, states[1]);
    Expr keep = isCoupled ? 1 - admit : gate(2, states[1]);
    Expr memory =
        keep * states[1] + admit * cell.activate(1, cell.getGates(sums, 3));
    return Exprs{gate(1, memory) * cell.activations[2](memory), memory};
  };
  return RecurrentImporter(node,
                           {4, 2, {"Sigmoid", "Tanh", "Tanh"}, false, step})
      .run();
}
