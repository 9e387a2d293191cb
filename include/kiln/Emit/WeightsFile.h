//===- WeightsFile.h - Weights that go beside the object ------------------===//

#ifndef KILN_EMIT_WEIGHTSFILE_H
#define KILN_EMIT_WEIGHTSFILE_H

#include "kiln/Emit/Contents.h"
#include "kiln/Support/OutputFiles.h"

#include "llvm/IR/Module.h"

#include <map>

namespace kiln {

/// The most that an object holds. Code reaches its data by 32-bit offsets, and
/// this leaves room for a program.
inline constexpr int64_t kMaxEmbeddedBytes = int64_t(2000) << 20;

/// The bytes of the constants of a scheduled module, and of `variables`.
int64_t countWeightBytes(mlir::ModuleOp module,
                         ArrayRef<VariableSpec> variables);

/// Where a model's weights go if they do not go into its object. Nothing is
/// written unless it is opened. kiln/abi.h has the format.
class WeightsFile {
public:
  /// For text, which only refers to the weights: they are written nowhere.
  WeightsFile() = default;

  /// The file `codePath`.weights, which becomes one of `files` if it is opened.
  WeightsFile(OutputFiles &files, const OutputFile &code, StringRef codePath);

  explicit WeightsFile(const TemporaryFile &file);

  WeightsFile(const WeightsFile &) = delete;
  ~WeightsFile();

  Error open();
  bool isOpen() const { return os != nullptr; }

  /// Writes `value` unless the file has those bytes, and returns their offset.
  int64_t add(const Tensor &value);

  /// Moves the host's constants of a scheduled module from the store to here.
  Error addConstants(mlir::ModuleOp module);

  /// The absolute path that the file will have.
  const std::string &getPath() const { return path; }

  /// The `kiln_abi_weights_header` in `code`, which `finish` defines.
  static llvm::GlobalVariable &declareHeader(llvm::Module &code);

  Error finish(llvm::Module &code);

private:
  void append(ArrayRef<char> bytes);
  void flushBlock();
  Error takeError();

  OutputFiles *files = nullptr;
  bool isBesideStream = false;
  std::string path = "model.o.weights", draftPath = "/dev/null";
  std::unique_ptr<llvm::raw_fd_ostream> os;
  /// What is not written or in `checksum` yet, though `size` counts it.
  SmallVector<char, 0> block;
  int64_t size = 0;
  uint64_t checksum = 0;
  /// The offset of each tensor, by a hash of its bytes.
  std::map<std::pair<uint64_t, uint64_t>, int64_t> offsets;
};

} // namespace kiln

#endif // KILN_EMIT_WEIGHTSFILE_H
