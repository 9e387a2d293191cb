//===- ProtoFile.h - Protocol buffers in files, binary or text ------------===//

#ifndef KILN_LIB_IMPORT_TF_PROTOFILE_H
#define KILN_LIB_IMPORT_TF_PROTOFILE_H

#include "Tensors.h"

#include "llvm/Support/MemoryBuffer.h"

namespace kiln::tf {

/// As `readFile`, but it throws a BuildError, as all else here does.
std::shared_ptr<const llvm::MemoryBuffer> mapFile(const Twine &path);

/// The contents decide whether a file is text, since TensorFlow writes text by
/// default whatever the name.
class ProtoFile {
public:
  explicit ProtoFile(const Twine &path);

  /// Whether a text file may have fields that kiln does not declare.
  enum class Fields : uint8_t { Any, Declared };

  /// `kind` is what the file should be: "a GraphDef".
  void parse(google::protobuf::Message &message, StringRef kind,
             Fields fields = Fields::Any) const;

  /// Reads a GraphDef, a MetaGraphDef or the graph that a SavedModel serves.
  /// Returns whether it is the last.
  bool parseModel(proto::MetaGraph &model) const;

private:
  bool parseBinary(google::protobuf::Message &message) const;
  std::string getFirstField() const;

  std::string path;
  std::shared_ptr<const llvm::MemoryBuffer> file;
  /// The text of a UTF-16 file.
  std::string converted;
  StringRef contents;
  bool isText = false;
};

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_PROTOFILE_H
