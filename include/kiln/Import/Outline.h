//===- Outline.h - What a model's file says, with no import ---------------===//

#ifndef KILN_IMPORT_OUTLINE_H
#define KILN_IMPORT_OUTLINE_H

#include "kiln/Support/LLVM.h"

#include <map>
#include <string>

namespace mlir {
class MLIRContext;
} // namespace mlir

namespace kiln {

struct ImportOptions;

/// Types are text, since they need not be ones that kiln has.
struct Outline {
  struct Port {
    std::string name;
    /// "float32[batch, 3]".
    std::string type;
  };
  struct Function {
    /// Empty unless the format has signatures.
    std::string key;
    SmallVector<Port, 0> inputs, outputs;
  };
  struct Node {
    enum Role : uint8_t { Op, Input, Constant, Output };

    /// As the importer calls it.
    std::string name, op;
    /// Where the file says that it belongs, if its name does not:
    /// "layer1/conv".
    std::string scope = {};
    Role role = Op;
    bool isSupported = true;
    /// The positions of the nodes that it reads.
    SmallVector<size_t, 2> inputs = {};
  };

  /// "ONNX, opset 18".
  std::string format;
  SmallVector<Function, 0> functions;
  /// The key of the signature that `nodes` are of.
  std::string chosen;
  /// If neither the file nor a flag names outputs: the nodes that the graph
  /// ends in, and those of them that give a tensor and have no effect.
  SmallVector<std::string> candidates, likelyOutputs;
  SmallVector<Port, 0> variables;
  int64_t parameters = 0;
  /// Those that the outputs need, with calls inlined.
  SmallVector<Node, 0> nodes;

  /// Each thing that kiln lacks, and the nodes that need it, if any.
  std::map<std::string, SmallVector<std::string>> unsupported;
  /// Nodes that could not be tried, since they follow one that is unsupported.
  int64_t untried = 0;
};

/// Calls are inlined no further once an outline has this many nodes.
inline constexpr size_t kMaxOutlineNodes = 1000000;

/// With `isRefused`, it imports node by node to find all that fail.
Expected<Outline> outlineONNX(mlir::MLIRContext &context, StringRef path,
                              const ImportOptions &options, bool isRefused);
Expected<Outline> outlineTF(mlir::MLIRContext &context, StringRef path,
                            const ImportOptions &options);

} // namespace kiln

#endif // KILN_IMPORT_OUTLINE_H
