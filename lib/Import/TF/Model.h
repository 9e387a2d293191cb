//===- Model.h - A TensorFlow model, as read from its files ---------------===//

#ifndef KILN_LIB_IMPORT_TF_MODEL_H
#define KILN_LIB_IMPORT_TF_MODEL_H

#include "Tensors.h"
#include "kiln/Builder/Builder.h"

#include "llvm/ADT/StringMap.h"

#include <deque>
#include <map>

namespace kiln::tf {

class Checkpoint;

/// A function of a SavedModel or meta graph, as feeds and fetches.
struct ModelSignature {
  struct Endpoint {
    /// What the user calls it.
    std::string key;
    /// A tensor of the main graph, as "node:1".
    std::string tensor;
    proto::DataType type;
    const proto::Shape *shape;
  };
  std::string key;
  /// Each is in the order of its keys.
  SmallVector<Endpoint, 0> inputs, outputs;
};

/// What a VarHandleOp, VariableV2 or Variable node stands for. Nodes with one
/// shared name stand for one variable.
struct Variable {
  /// What the user calls it, which is its name in kiln IR too.
  std::string name;
  proto::DataType type = proto::DT_INVALID;
  /// Nothing unless every size is known, from the node or the checkpoint.
  std::optional<SmallVector<int64_t>> shape;
  /// Whether the model trains it. A GraphDef does not say, so there the name
  /// decides.
  bool trainable = true;
  /// False for the spare handles of a TF2 model, which no signature uses.
  bool isCaptured = true;
  /// Where the checkpoint has it, or "".
  std::string checkpointKey;
  /// For a part of a partitioned variable, where it starts in the stored whole.
  SmallVector<int64_t> origin;
  /// The value that an initializer or the user gave it, which comes first.
  std::optional<Tensor> value;

  bool hasValue() const { return value || !checkpointKey.empty(); }
};

/// The gradient that a `_gradient_op_type` attribute names.
struct CustomGradient {
  struct Capture {
    /// The function that has the tensor, or "" for the main graph, which has
    /// the handles of variables and the constants.
    std::string function;
    /// As a graph names it: "y:0".
    std::string tensor;
  };
  /// It takes the incoming gradients, and then the captures.
  const proto::Function *function = nullptr;
  SmallVector<Capture, 0> captures;
  /// For each operand, whether the function gives a gradient for it. It is
  /// empty if the model does not say.
  SmallVector<bool> hasResult;
};

/// It is read once, and serves every entry. Every member throws a BuildError
/// for a file that is not as it should be.
class Model {
public:
  /// `restore`, unless it is empty, names the checkpoint to use.
  Model(StringRef path, StringRef restore);
  ~Model();

  const proto::Graph &getGraph() const { return file->graph_def(); }

  /// The node of the main graph, or the function of its library, or null.
  const proto::Node *findNode(StringRef name) const {
    return nodes.lookup(name);
  }
  const proto::Function *findFunction(StringRef name) const {
    return functions.lookup(name);
  }

  /// The signature that `--signature key` chooses. Without a key it is the
  /// default one, or nothing if the model has no signatures, as a GraphDef.
  std::optional<ModelSignature> getSignature(StringRef key) const;
  SmallVector<std::string> getSignatureKeys() const;

  /// The value of a constant of this model, which shares the model's memory.
  Tensor read(const proto::Tensor &tensor);

  /// The variable of a node of the main graph or of a function, or null if the
  /// node is not a variable's.
  const Variable *findVariable(const proto::Node &node) const {
    return variableOfNode.lookup(&node);
  }
  /// The variable that the user calls `name`, or null.
  const Variable *findVariable(StringRef name) const {
    return variableOfName.lookup(name);
  }
  const std::deque<Variable> &getVariables() const { return variables; }

  /// What `variable` starts as: zeros if it has no value. A checkpoint is read
  /// and verified here, one tensor at a time.
  Tensor getValue(const Variable &variable);
  void setValue(const Variable &variable, const Tensor &value);

  /// Nothing if the model was saved without the gradient `opType`.
  std::optional<CustomGradient> findGradient(StringRef opType) const;

  /// The function that the library names as the gradient of another, or null.
  const proto::Function *findGradient(const proto::Function &function) const {
    return findFunction(gradientOfFunction.lookup(function.signature().name()));
  }

  /// The nodes that TensorFlow runs once it has loaded a SavedModel.
  SmallVector<std::string> getLoadTargets() const;

  /// The checkpoint that the variables come from, or null.
  const Checkpoint *getCheckpoint() const { return checkpoint.get(); }

private:
  void addVariables();
  void restoreVariables(bool isOwnCheckpoint);
  void describeObjects();
  void readTrainableCollection();
  Tensor makeZeros(const Variable &variable, DType type);

  std::shared_ptr<proto::MetaGraph> file;
  std::unique_ptr<Checkpoint> checkpoint;
  llvm::StringMap<const proto::Node *> nodes;
  llvm::StringMap<const proto::Function *> functions;

  llvm::StringMap<StringRef> gradientOfFunction, gradientOfOpType;
  DenseMap<const proto::Tensor *, Tensor> constants;
  /// The elements that the constants of several values have been filled up
  /// with.
  int64_t numRepeats = 0;
  /// What the variables without a value start as, and their total size.
  DenseMap<const Variable *, Tensor> zeros;
  int64_t numZeros = 0;
  std::deque<Variable> variables;
  DenseMap<const proto::Node *, Variable *> variableOfNode;
  llvm::StringMap<Variable *> variableOfName;
  /// The handle of each variable of the object graph, by the object's number.
  std::map<int64_t, std::string> handleOfObject;
};

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_MODEL_H
