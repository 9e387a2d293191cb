//===- Plan.h - What has to run, and in which order -----------------------===//

#ifndef KILN_LIB_IMPORT_TF_PLAN_H
#define KILN_LIB_IMPORT_TF_PLAN_H

#include "Flow.h"

#include "llvm/ADT/SmallBitVector.h"

namespace kiln::tf {

using Bits = llvm::SmallBitVector;

struct Step;
using Steps = std::vector<Step>;

/// A node, or a branch or loop that stands for TF1's nodes.
struct Step {
  enum Kind : uint8_t { Node, Branch, Loop };

  Kind kind;
  /// The number of the node, the branch's predicate or the loop's frame.
  int subject;
  /// What a branch does if true and if false; a loop's condition and body.
  std::vector<Steps> parts = {};
  /// The Merge nodes that a branch decides.
  SmallVector<int, 0> merges = {};
  /// The nodes inside a branch that later ones read, as its gradient does.
  SmallVector<int, 0> exports = {};
};

struct Plan;

/// What is needed of one node.
struct Need {
  bool runs = false;
  /// Whether running it does more than give its outputs.
  bool hasEffects = false;
  bool writes = false;
  Bits outputs, inputs;
  /// The outputs that something depends on, if only for what they wait for.
  Bits reached;
  /// The plan for each of the vertex's functions.
  SmallVector<const Plan *, 0> callees;

  bool wants(int64_t output) const {
    return output < int64_t(outputs.size()) && outputs[output];
  }
};

struct Plan {
  explicit Plan(Flow flow)
      : flow(std::move(flow)), needs(this->flow.places.size()) {}

  const Body &getBody() const { return flow.body; }

  Flow flow;
  /// By node.
  std::vector<Need> needs;
  /// The results of a function that are wanted.
  Bits results;
  bool hasEffects = false;
  bool writes = false;
  Steps steps;
  /// The sources that its TensorArrayGradV3 nodes name.
  SmallVector<StringRef> gradientSources;
  /// The nodes that importing it comes to, and the most calls within one
  /// another.
  int64_t numNodes = 0, callDepth = 0;
};

/// Makes plans, and keeps those of functions for their next calls.
class Planner {
public:
  Planner(const Model &model, bool noAsserts)
      : model(model), noAsserts(noAsserts) {}

  const Body &getBody(const proto::Function *function);

  /// For the main graph.
  std::unique_ptr<Plan> plan(ArrayRef<Edge> fetches, ArrayRef<int> targets,
                             std::set<Edge> fed);
  /// The effects that the `reached` results wait for happen too.
  const Plan &plan(const proto::Function &function, const Bits &results,
                   const Bits &reached = Bits());

  /// Counts nodes as they are imported. A plan cannot tell how often the body
  /// of a loop will be, nor which gradients are.
  void countImported(int64_t count);

private:
  class Demands;
  std::unique_ptr<Plan> plan(const Body &body, ArrayRef<Edge> fetches,
                             ArrayRef<Edge> reached, ArrayRef<int> targets,
                             std::set<Edge> fed);

  const Model &model;
  bool noAsserts;
  std::map<const proto::Function *, Body> bodies;
  std::map<std::pair<const Body *, std::vector<bool>>, std::unique_ptr<Plan>>
      plans;
  SmallVector<const proto::Function *> activeCalls;
  int64_t numPlanned = 0, numImported = 0;
};

/// Whether an op changes a variable or another resource.
bool writesState(StringRef op);

/// The function that the library names as the gradient of a call, or null.
const proto::Function *findLibraryGradient(const Model &model,
                                           const Vertex &vertex);

/// Orders the nodes that run, and makes branches and loops of TF1's.
Steps schedule(const Plan &plan);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_PLAN_H
