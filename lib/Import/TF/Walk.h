//===- Walk.h - Imports the nodes that a plan lists -----------------------===//
//
// Calls of functions are inlined.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_WALK_H
#define KILN_LIB_IMPORT_TF_WALK_H

#include "Objects.h"
#include "Plan.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

namespace kiln::tf {

class Trips;
class Walk;

/// The main graph, or one call of a function.
struct Scope {
  explicit Scope(const Plan &plan) : plan(plan), values(plan.needs.size()) {}

  const Binding &get(Edge edge) const;
  void set(Edge edge, Binding value);

  /// Takes back the values that are set while it lives. Those of a branch or a
  /// trip may be erased with it, and a malformed graph could still read them.
  class Region {
  public:
    explicit Region(Scope &scope);
    Region(const Region &) = delete;
    ~Region();

  private:
    Scope &scope;
    size_t numEarlier;
  };

  const Plan &plan;
  /// The calls that this is within, to go before the names of nodes.
  std::string prefix;
  /// The device of the nodes that name none.
  std::string device;
  /// Which branch of an If or Case this is, counted from 1, or else 0.
  int branch = 0;
  /// What the call gives for the placeholders in attributes.
  llvm::StringMap<const proto::Attr *> attributes;

private:
  /// By node and output.
  std::vector<Bindings> values;
  /// What the open regions have replaced, in order.
  SmallVector<std::pair<Edge, Binding>, 0> replaced;
  int numRegions = 0;
};

/// A node that is being imported.
struct Site {
  /// The attribute, with a placeholder resolved, or null.
  const proto::Attr *findAttr(StringRef key) const;
  /// Runs `callee`, which is one of the node's functions or its gradient. The
  /// results that its plan does not want are empty.
  Bindings call(const Plan &callee, ArrayRef<Binding> arguments,
                const Twine &label = {}) const;

  Walk &walk;
  const Scope &scope;
  const Vertex &vertex;
  const Need &need;
  std::string name, device;
  /// Those that are not needed may be empty.
  Bindings inputs = {}, outputs = {};
};

/// Where the model wants its nodes to run.
class Placements {
public:
  /// "cpu", "gpu", "gpu:1", or "" if `device` names none of these.
  static std::string parse(StringRef device);

  void note(const Site &site);
  void attachTo(mlir::func::FuncOp entry) const;

private:
  std::map<std::string, std::string> devices;
  std::map<std::string, std::set<std::string>> groups;
  llvm::StringSet<> live;
};

class Walk {
public:
  Walk(Builder &builder, Model &model, Planner &planner,
       const ImportOptions &options)
      : builder(builder), model(model), planner(planner), options(options) {}

  void run(Scope &scope) { run(scope, scope.plan.steps); }

  /// Notes one more call round what follows. Plans do not count gradients.
  [[nodiscard]] llvm::SaveAndRestore<int> enterCall();

  /// The value of a ref, and any other binding as it is.
  Binding dereference(const Binding &value);
  Expr read(const Variable &variable);
  void write(const Variable &variable, Expr value);
  /// Notes that a variable has been assigned as a whole.
  void initialize(const Variable &variable);
  Expr isInitialized(const Variable &variable);

  /// Whether kiln will differentiate the entry.
  bool needsGradients() const {
    return !options.grad.empty() || options.mode == Mode::Training;
  }

  Builder &builder;
  Model &model;
  Planner &planner;
  const ImportOptions &options;
  Placements placements;

  /// The tensors of the main graph that a gradient is taken by.
  std::set<Edge> sources;
  /// The lists that TF1's stacks and TensorArrays hold now.
  std::map<int, Binding> cells;
  int numCells = 0;
  /// The innermost loop that is being built, or null.
  Trips *trips = nullptr;

  /// The functions that are being imported as gradients.
  SmallVector<const proto::Function *> gradients;

  /// The elements of the splats that have been made weights.
  int64_t numExpanded = 0;

private:
  void run(Scope &scope, const Steps &steps);
  VariableOp getVariable(const Variable &variable);
  VariableOp getFlag(const Variable &variable);
  Edge findAliased(const Flow &flow, Edge edge) const;
  void noteAccess(const Site &site, int node);
  Binding getInput(const Scope &scope, int node, Edge input);
  void runNode(Scope &scope, int node);
  void runBranch(Scope &scope, const Step &step);
  void runLoop(Scope &scope, const Step &step);

  /// The nodes of the main graph that have written a ref variable so far, or
  /// that edges put after one of those, and some that are known to be neither.
  struct Writes {
    bool precede(const Flow &flow, int node);

    llvm::DenseSet<int> after, unrelated;
  };

  DenseMap<const Variable *, Writes> writes;
  /// By Identity of the main graph, the first tensor that it is a copy of.
  DenseMap<int, Edge> aliases;
  DenseMap<const Variable *, VariableOp> variables, flags;
  int callDepth = 0;
};

/// The value of a Const that is no weight.
Expr importConstant(Walk &walk, const proto::Tensor &tensor);

/// Gives the outputs of a node the gradient that its attributes name, if any.
void applyCustomGradient(Site &site);

/// `value`, but an error with the reason `why` to differentiate through.
Expr refuseGradient(Expr value, const Twine &why);

/// AddN and ZerosLike take lists and optional values too.
Binding importOnObjects(Node &node);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_WALK_H
