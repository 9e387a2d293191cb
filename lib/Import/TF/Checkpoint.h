//===- Checkpoint.h - The tensors of a TensorFlow checkpoint --------------===//

#ifndef KILN_LIB_IMPORT_TF_CHECKPOINT_H
#define KILN_LIB_IMPORT_TF_CHECKPOINT_H

#include "Tensors.h"

#include "llvm/Support/MemoryBuffer.h"

#include <map>

namespace kiln::tf {

/// Reads the index at once, and maps a data file when a tensor in it is wanted.
/// Every member throws a BuildError that names the file at fault.
class Checkpoint {
public:
  /// `path` is the prefix, one of the checkpoint's files, a folder with a file
  /// called `checkpoint` or that file, or a SavedModel. If the model in the
  /// file `owner` has led to it, its files must be in that one's folder.
  explicit Checkpoint(StringRef path, StringRef owner = "");

  StringRef getPrefix() const { return prefix; }

  /// The type and shape of the tensor `key`, or null.
  const proto::BundleEntry *find(const std::string &key) const;

  /// The tensor `key`, which must exist, after its checksum has been verified.
  Tensor read(const std::string &key);

  /// The part of it that starts at `origin` and has `shape`.
  Tensor read(const std::string &key, ArrayRef<int64_t> origin,
              ArrayRef<int64_t> shape);

  /// The objects that TensorFlow 2 saved. There are none if keys are names.
  const proto::CheckpointObjects &getObjects() const { return objects; }

private:
  std::string findPrefix(StringRef path);
  std::string readNewestPrefix(StringRef statePath);
  std::shared_ptr<const llvm::MemoryBuffer> open(StringRef path) const;
  void checkRanges() const;
  std::string getShardPath(int shard) const;
  StringRef getBytes(const proto::BundleEntry &entry, StringRef name);
  void verify(const proto::BundleEntry &entry, StringRef name,
              uint32_t crc) const;
  Tensor readWhole(const proto::BundleEntry &entry, StringRef name);
  void readObjects();

  /// The file that names this checkpoint, or "" if the user does.
  std::string owner;
  std::string prefix;
  int shardCount = 0;
  std::map<std::string, proto::BundleEntry> entries;
  std::map<int, std::shared_ptr<const llvm::MemoryBuffer>> shards;
  proto::CheckpointObjects objects;
};

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_CHECKPOINT_H
