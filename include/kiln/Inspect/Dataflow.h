//===- Dataflow.h - A model's graph at any stage, to be drawn -------------===//

#ifndef KILN_INSPECT_DATAFLOW_H
#define KILN_INSPECT_DATAFLOW_H

#include "Kiln/IR/Placement.h"
#include "Kiln/IR/Signature.h"
#include "kiln/Import/Outline.h"

namespace kiln::inspect {

/// It refers to no IR. Names are as the model has them, and not yet escaped.
struct Dataflow {
  /// A name scope, a branch or loop, or one region of that.
  struct Group {
    std::string name;
    size_t parent = 0;
    bool isControl = false;
  };

  /// Of the ops in one vertex, the last kind of the first four prevails.
  enum class Kind : uint8_t {
    Movement,
    Elementwise,
    Reduction,
    Contraction,
    Input,
    Output,
    Control,
    Transfer,
    Unsupported
  };

  struct Edge {
    /// `Back` leads to a loop's next trip, and `Order` carries no tensor.
    enum Role : uint8_t { Data, Back, Order };

    size_t source;
    std::optional<TensorSpec> tensor;
    Role role = Data;
  };

  struct Weight {
    TensorSpec tensor;
    bool isVariable = false;
  };

  struct Vertex {
    Kind kind = Kind::Movement;
    size_t group = 0;
    /// The source node, and the last part of its name.
    std::string node, name;
    /// What it does, in the model's terms if possible: "Conv", or "conv",
    /// "add".
    SmallVector<std::string, 1> ops;
    /// Its kernel, in a schedule.
    std::string kernel;
    /// The other source nodes that it includes.
    SmallVector<std::string, 0> merged;
    SmallVector<Edge, 0> inputs;
    /// The constants and variables that it reads, and the variables it writes.
    SmallVector<Weight, 0> weights;
    SmallVector<std::string, 0> writes;
    Dim flops = 0;
    std::optional<Device> device;
    bool isBackward = false;
    /// From a profile.
    double seconds = 0;
  };

  /// "encoder/layer.0", or "" for the root.
  std::string getPath(size_t group) const;

  /// The first is the root, and each follows its parent.
  std::vector<Group> groups = {{}};
  std::vector<Vertex> vertices;
};

/// What the vertices of the kiln dialect are.
enum class Grain : uint8_t {
  /// Every source node.
  AllNodes,
  /// Those that compute. Views and work on constants go into their readers.
  Nodes,
  Fusions
};

/// These take the entries of `module`, or just `entry` if it is not empty.
/// `outline` gives the op types and scopes of source nodes.
Dataflow traceGraph(mlir::ModuleOp module, StringRef entry,
                    const Outline &outline, Grain grain);
/// The launches must be annotated for a profile. `variables` has the names that
/// they had before the module was lowered.
Dataflow traceSchedule(mlir::ModuleOp module, StringRef entry,
                       const Outline &outline, ArrayRef<std::string> variables);

/// The nodes of a model that does not import.
Dataflow traceOutline(const Outline &outline);

} // namespace kiln::inspect

#endif // KILN_INSPECT_DATAFLOW_H
