//===- Model.h - An ONNX file and the tensors in it -----------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_MODEL_H
#define KILN_LIB_IMPORT_ONNX_MODEL_H

#include "Format.pb.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Import/ImportOptions.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>

namespace kiln::onnx {

using namespace kiln::build;

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 29;

/// The type for ONNX's number. `what` names the tensor if kiln has none.
DType toDType(int64_t code, const Twine &what);

/// An integer type of which a file has several in each byte. An initializer of
/// one is read as bytes.
struct PackedType {
  static std::optional<PackedType> get(int64_t code);

  int64_t bits;
  DType storage;
};

inline bool isStandardDomain(StringRef domain) {
  return domain.empty() || domain == "ai.onnx";
}

/// The version of the standard ops among `opsets`, or `fallback`.
int64_t getOpset(const Repeated<proto::Opset> &opsets, int64_t fallback = 0);

/// The names of a graph's initializers, in file order.
SmallVector<std::string> getInitializerNames(const proto::Graph &graph);

/// Every member throws a BuildError for a file that is not as it should be.
class Model {
public:
  explicit Model(StringRef path, Mode mode = Mode::AsExported);

  Mode getMode() const { return mode; }
  bool isFromPyTorch() const { return file.producer_name() == "pytorch"; }

  const proto::Graph &getGraph() const { return file.graph(); }
  int64_t getOpset() const { return onnx::getOpset(file.opset_import()); }

  /// The model's own function that `node` calls, or null.
  const proto::Function *findFunction(const proto::Node &node) const;

  /// The main graph's initializers, and the copies that an exporter has made of
  /// them, which count as initializers too.
  SmallVector<std::string> getWeightNames() const;
  ArrayRef<std::string> getCopies() const { return copies; }

  bool hasInitializer(StringRef name) const {
    return initializers.contains(name);
  }
  /// An initializer of the main graph, which shares the model's memory.
  Tensor getInitializer(StringRef name);

  std::optional<PackedType> getPackedType(StringRef name) const;

  Tensor read(const proto::Tensor &tensor);
  Tensor read(const proto::SparseTensor &tensor);

private:
  struct Initializer {
    proto::Tensor *dense = nullptr;
    const proto::SparseTensor *sparse = nullptr;
    std::optional<Tensor> value;
    /// For a copy, the initializer that has the data.
    std::string original;
  };

  /// `rawData`, if not null, has taken the place of the tensor's own.
  Tensor read(const proto::Tensor &tensor,
              const std::shared_ptr<std::string> &rawData);
  Tensor readPacked(const proto::Tensor &tensor, PackedType type);
  Tensor readExternal(const proto::Tensor &tensor, DType type, int64_t size);

  void separateMergedWeights();

  Mode mode;
  std::string modelPath;
  SmallVector<std::string> copies;
  proto::Model file;
  llvm::StringMap<Initializer> initializers;
  std::map<std::array<std::string, 3>, const proto::Function *> functions;
  llvm::StringMap<std::shared_ptr<const llvm::MemoryBuffer>> externalFiles;
};

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_MODEL_H
