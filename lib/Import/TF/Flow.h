//===- Flow.h - The order of nodes, and when each one runs ----------------===//
//
// TF1 spells control flow as data flow: Switch sends a value down one of two
// edges, Merge takes whichever arrives, and Enter and Exit cross the edge of a
// loop's frame. This works out the frame that each node is in, and the
// conditions under which it runs there.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_FLOW_H
#define KILN_LIB_IMPORT_TF_FLOW_H

#include "Body.h"

#include <set>

namespace kiln::tf {

/// That a predicate has one value: twice its number, plus 1 for true.
using Literal = int;
/// The literals that must all hold, in increasing order.
using Guard = SmallVector<Literal, 2>;

/// A loop, or for number 0 the body itself.
struct Frame {
  StringRef name;
  int parent = -1;
  int depth = 0;
  SmallVector<int> enters, exits;
  /// The Merge of each loop variable.
  SmallVector<int> merges;
  /// The number of the predicate that is its LoopCond.
  int predicate = -1;
  /// When the loop runs, in its parent.
  Guard guard;
};

/// Where a node runs. Enter and Exit count as outside their loop.
struct Place {
  int frame = 0;
  Guard guard;
  /// Whether it needs a predicate to be both true and false.
  bool isDead = false;
  /// For a Switch, its predicate, and for the Merge of a branch, the one that
  /// decides between its inputs.
  int predicate = -1;
  /// For a Merge, the input that it takes if that predicate is true.
  int input = 0;
  bool isLoopVariable = false;
  /// For a Switch in a loop, the output that a branch round the loop has
  /// chosen.
  std::optional<bool> side;
  /// For an Identity or Switch, the first tensor of those that it is a copy of.
  std::optional<Edge> original;
};

class Flow {
public:
  /// Covers what `roots` depend on, as far as the tensors in `fed`.
  Flow(const Body &body, ArrayRef<int> roots, std::set<Edge> fed);

  /// The nodes that one has to wait for.
  SmallVector<int> getDependencies(int node) const;
  /// The Merge whose last value an Exit gives.
  int getLoopVariable(int exit) const;

  const Body &body;
  std::set<Edge> fed;
  /// Each node comes after its dependencies.
  std::vector<int> order;
  /// By node.
  std::vector<Place> places;
  SmallVector<Frame, 0> frames;
  /// Those that decide whether another is computed come first.
  SmallVector<Edge> predicates;

private:
  void sort(ArrayRef<int> roots);
  void assignFrame(int node);
  void assignGuard(int node);
  void assignMerge(int node);
  Guard getGuard(Edge edge, int frame) const;
  Edge getOriginal(Edge edge) const;
  int getPredicate(Edge edge);
  std::optional<bool> findSide(Edge predicate, int frame);

  /// By Exit, the frame that it leaves.
  DenseMap<int, int> frameOfExit;
  llvm::StringMap<int> frameOfName;
  std::map<Edge, int> predicateOfEdge;
};

/// Fails with a message about a node.
[[noreturn]] void failAt(const Vertex &vertex, const Twine &message);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_FLOW_H
