//===- Record.h - What a graph remembers of its ops -----------------------===//
//
// A graph is a list of nodes, each of which knows how to add itself to a
// Builder. It does so once as it is recorded, into a draft that gives it a type
// and finds faults at the line that made them, and again for each entry that
// needs it. So an entry holds nothing of the other nodes, not even what they
// imply about sizes.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_GRAPH_RECORD_H
#define KILN_LIB_GRAPH_RECORD_H

#include "kiln/Builder/CustomOps.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Emit/ExternalCode.h"
#include "kiln/Graph.h"

#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

#include <deque>
#include <map>

namespace kiln {
class Library;
} // namespace kiln

namespace kiln::graph::detail {

// The compiler's own types, whose names the public ones hide.
using HostTensor = kiln::Tensor;
using ElementType = kiln::DType;
using Size = kiln::Dim;
using Sizes = kiln::Shape;

using build::Expr;
using Exprs = SmallVector<Expr>;

struct Body;
struct Node;

struct ArrayState {
  HostTensor value;
};

/// A formula over open dimensions and the symbols of `GraphState::axes`.
struct DimState {
  Size formula;
  /// Null if the formula has no axis of a tensor.
  std::shared_ptr<GraphState> graph;
};

struct OperandState {
  struct Number {
    long double value;
    bool isInteger;
  };
  std::variant<Tensor, Dim, Number> value;
};

/// One result of a node.
struct TensorState {
  Node *node;
  ElementType type;
  /// As in the draft.
  Sizes shape;
  /// The symbol of each axis, once one has been asked for.
  Sizes axes = {};
  bool isDifferentiatedBy = false;
};

struct VariableState {
  GraphState *graph;
  std::string name;
  /// Out of date while there is a `holder`.
  HostTensor value;
  bool isInternal = false;

  /// The compiled instance that alone has the newest value.
  std::shared_ptr<Library> holder = nullptr;
  /// Counts the changes, so that an instance knows when its copy is old.
  uint64_t version = 0;
  /// A read that no assignment has followed.
  TensorState *lastRead = nullptr;

  const HostTensor &get();
  void set(HostTensor newValue);
};

/// An entry, or the draft, while nodes are being added to it.
class Assembly {
public:
  Assembly(mlir::ModuleOp module, StringRef name, bool isDraft);

  void add(Node &node);
  /// Adds the nodes of `body`, recording them if this is the first time.
  Exprs add(Body &body, ArrayRef<Expr> arguments);

  Expr lookUp(const TensorState *tensor) const { return values.at(tensor); }
  VariableOp declare(const VariableState &variable);
  Expr read(VariableState &variable);

  build::Builder builder;
  mlir::ModuleOp module;
  const bool isDraft;
  build::CustomOps customOps{module.getContext()};
  bool hasDerivatives = false;
  /// The open dimensions of the placeholders so far.
  llvm::StringSet<> openDims;

private:
  void define(TensorState &tensor, Expr value);
  Size resolve(const GraphState &graph, Size formula) const;

  DenseMap<const TensorState *, Expr> values;
  /// Variables that the regions being built read and do not assign. They are
  /// read outside, where a gradient can name the value.
  DenseMap<VariableState *, Expr> hoisted;
};

/// What a node has to build itself from.
struct Site {
  Assembly &assembly;
  build::Builder &builder;
  Node &node;
  Exprs operands;
  Sizes sizes;

  Expr operator[](size_t index) const { return operands[index]; }
  Exprs addBody(size_t index, ArrayRef<Expr> arguments = {}) const;
};

/// It must hold no handle, which would keep its own graph alive for ever.
using BuildFunction = std::function<Exprs(const Site &)>;
using BodyFunction = std::function<Tensors(const Tensors &)>;

enum class Role : uint8_t {
  Plain,
  Placeholder,
  Read,
  Assign,
  Check,
  Derivative,
  Step,          ///< Has a body, whose ops stand where it does.
  ControlFlow,   ///< Has bodies that are regions.
  CustomGradient ///< The same, and they cannot change state.
};

/// The nodes that a function of the user's made, or those of the whole graph.
struct Body {
  /// Null for the whole graph.
  Node *owner = nullptr;
  /// Set until it has been called.
  BodyFunction function = nullptr;
  bool isOpen = false;
  std::deque<TensorState> arguments = {};
  SmallVector<Node *> nodes = {};
  SmallVector<TensorState *> results = {};
};

struct Node {
  GraphState *graph = nullptr;
  Body *parent = nullptr;
  std::string name;
  Role role = Role::Plain;
  BuildFunction build;

  SmallVector<TensorState *> operands;
  Sizes sizes;
  /// The tensors whose axes `sizes` use.
  SmallVector<TensorState *> measured;
  std::vector<Body> bodies;
  std::vector<TensorState> results;

  /// The variables of the node and of all in its bodies.
  llvm::SetVector<VariableState *> reads, assigns;
};

struct GraphState : std::enable_shared_from_this<GraphState> {
  explicit GraphState(uint64_t seed);

  /// `name`, after those of the open scopes.
  std::string qualify(StringRef name) const;
  VariableState *findVariable(StringRef name) const;
  VariableState &addVariable(StringRef name, HostTensor value, bool isInternal);

  /// The tensor and axis that `symbol` stands for, unless it is a user's name.
  const std::pair<TensorState *, int64_t> *findAxis(StringRef symbol) const;

  uint64_t seed;
  MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> draftModule;
  Assembly draft;

  std::deque<Node> nodes;
  Body top;
  Body *current = &top;
  SmallVector<std::string> scopes;
  llvm::StringSet<> placeholderNames;
  std::vector<std::pair<TensorState *, int64_t>> axes;
  std::deque<VariableState> variables;
  llvm::StringMap<VariableState *> variablesByName;
  int64_t optimizerCount = 0;
  /// The texts that define custom ops.
  std::vector<std::string> definitions;
  ExternalCode externalCode;
};

/// Begins the symbol for a tensor's axis, which is followed by a number.
inline constexpr char kAxisMark = '#';

/// Throws the public error, with the parts of a `build::Message`.
template <typename... Parts>
[[noreturn]] void refuse(const Parts &...parts) {
  throw Error(build::Message(parts...).str());
}

/// Throws a message of the compiler's.
[[noreturn]] void rethrow(StringRef message);

struct Access {
  template <typename State>
  static State &get(const Handle<State> &handle) {
    if (!handle.state)
      refuse(
          "a handle is empty: it was never given a value, or was moved from");
    return *handle.state;
  }
};

template <typename State>
State &unwrap(const Handle<State> &handle) {
  return Access::get(handle);
}

inline GraphState &getGraph(const Tensor &tensor) {
  return *unwrap(tensor).node->graph;
}

Tensor wrap(TensorState &tensor);
Variable wrap(VariableState &variable);
Array wrap(HostTensor value);
ElementType toElementType(DType type);

/// Refuses a number that an integer type would change, as it would 0.5.
HostTensor makeScalar(StringRef user, long double number, ElementType type);

/// The formula of `size`, in terms of the draft's symbols.
Size getDraftSize(const Dim &size);

/// Refuses a tensor of another graph, or of a body that has ended.
TensorState &use(GraphState &graph, const Tensor &tensor, StringRef user);

struct Op {
  std::string name;
  Tensors operands = {};
  Shape sizes = {};
  Role role = Role::Plain;
  /// What the op itself reads, if that is its role, or else assigns.
  SmallVector<VariableState *> variables = {};
  std::vector<BodyFunction> bodies = {};
};

/// Adds a node to the current body, and returns its results.
Tensors record(GraphState &graph, const Op &op, BuildFunction build);

/// The same for one result, by default in the graph of the first operand.
Tensor recordOne(GraphState &graph, const Op &op,
                 std::function<Expr(const Site &)> build);
Tensor recordOne(const Op &op, std::function<Expr(const Site &)> build);

/// `roots`, and all the nodes that they use or hold.
llvm::SetVector<Node *> findAncestors(ArrayRef<Node *> roots);

/// Refuses an op, which `user` names, that would change state where none can.
void expectStateMayChange(const GraphState &graph, StringRef user);

/// These refuse a tensor, which `what` names, of another type.
void expectFloat(Expr x, const Twine &what);
void expectBool(Expr x, const Twine &what);

template <typename Signature>
void expectFunction(const std::function<Signature> &function) {
  if (!function)
    refuse("a function is empty");
}

/// Adds `entry` to `module`, with the nodes that its outputs depend on.
void addEntry(GraphState &graph, mlir::ModuleOp module, const Entry &entry);

/// Makes the variables of `module` start with the values that they have now.
/// Those that the graph does not know yet, such as an optimizer's, join it.
void storeVariables(GraphState &graph, mlir::ModuleOp module);

/// Throws an error of the compiler's, if there is one.
void raiseIf(llvm::Error error);

template <typename T>
T take(Expected<T> result) {
  raiseIf(result.takeError());
  return std::forward<T>(*result);
}

} // namespace kiln::graph::detail

#endif // KILN_LIB_GRAPH_RECORD_H
