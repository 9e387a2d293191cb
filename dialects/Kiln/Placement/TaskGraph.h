//===- TaskGraph.h - A module as things to place --------------------------===//

#ifndef KILN_DIALECTS_KILN_PLACEMENT_TASKGRAPH_H
#define KILN_DIALECTS_KILN_PLACEMENT_TASKGRAPH_H

#include "Kiln/IR/Placement.h"
#include "Kiln/Placement/Costs.h"
#include "Kiln/Placement/Partition.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringMap.h"

namespace kiln {

/// A task is an op that computes, a variable, or a tensor that a branch gives
/// or a loop carries. Views belong to the tensor that they are of, and
/// constants are wherever they are needed, so neither is one.
class TaskGraph {
public:
  struct Task {
    /// Null for a tensor, and for the host itself.
    Operation *op = nullptr;
    ComputeCost cost = {};
    /// A device that is already settled.
    std::optional<Device> fixed = {};
  };

  explicit TaskGraph(mlir::ModuleOp module);

  ArrayRef<Task> getTasks() const { return tasks; }
  std::vector<PartitionProblem::Net> getNets() const;

  /// The task of an op that computes, or that accesses a variable.
  std::optional<size_t> findTask(Operation *op) const;
  /// The task that holds `tensor`, unless it is a constant or the caller's.
  std::optional<size_t> findHolder(Value tensor) const;

private:
  /// A tensor in memory.
  struct Source {
    std::optional<size_t> holder;
    /// How often it is made in a call.
    double frequency;
    SmallVector<size_t, 2> readers = {};
    /// Whether the host reads it as an output, or to check it.
    bool isReadCheaply = false;
  };

  size_t addTask(Task task);
  void addRead(Value tensor, size_t task);
  void addBlock(mlir::Block &block, double frequency);
  void addControlFlow(Operation *op, double frequency);
  Source *findSource(Value tensor);

  std::vector<Task> tasks;
  size_t host;
  DenseMap<Operation *, size_t> taskOfOp;
  llvm::StringMap<size_t> taskOfVariable;
  llvm::MapVector<Value, Source> sources;
  /// Views, and rows of a scan, with what they are a part of.
  DenseMap<Value, Value> wholes;
};

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PLACEMENT_TASKGRAPH_H
