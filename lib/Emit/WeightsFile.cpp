//===- WeightsFile.cpp - Weights that go beside the object ----------------===//

#include "kiln/Emit/WeightsFile.h"

#include "Kiln/IR/Constants.h"
#include "Sched/IR/FileOffset.h"
#include "Sched/IR/SchedOps.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/MappedPages.h"
#include "kiln/Support/Text.h"
#include "kiln/abi.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Constants.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

using namespace kiln;

int64_t kiln::countWeightBytes(mlir::ModuleOp module,
                               ArrayRef<VariableSpec> variables) {
  int64_t bytes = 0;
  for (const VariableSpec &variable : variables)
    bytes += std::ssize(variable.initial.getBytes());
  const WeightStore &store = getWeights(module.getContext());
  llvm::DenseSet<std::pair<const Tensor *, int>> counted;
  module.walk([&](sched::ConstantOp op) {
    const Tensor *value = store.find(op.getKey());
    if (value && counted.insert({value, op.getDevice() == kHost}).second)
      bytes += std::ssize(value->getBytes());
  });
  return bytes;
}

WeightsFile::WeightsFile(OutputFiles &files, const OutputFile &code,
                         StringRef codePath)
    : files(&files), isBesideStream(code.isStream()),
      path(makeAbsolute(codePath + ".weights")) {}

WeightsFile::WeightsFile(const TemporaryFile &file)
    : path(makeAbsolute(file.getPath())), draftPath(path) {}

WeightsFile::~WeightsFile() {
  // The stream would end the process over an error that nobody has asked for.
  if (os)
    os->clear_error();
}

Error WeightsFile::takeError() {
  if (!os->has_error())
    return Error::success();
  return makeError(
      "cannot write " + quote(path) + ": " + os->error().message() +
      (draftPath == path ? "; set TMPDIR to a folder with room for the weights"
                         : ""));
}

Error WeightsFile::open() {
  if (isBesideStream)
    return makeError("the weights go into a file beside the object, so that "
                     "cannot be a device or pipe; give -o a file's name");
  if (files) {
    Expected<OutputFile &> file = files->add(path);
    if (!file)
      return file.takeError();
    draftPath = file->getDraftPath();
  }
  std::error_code code;
  auto opened = std::make_unique<llvm::raw_fd_ostream>(draftPath, code);
  if (code)
    return makeError("cannot write " + quote(path) + ": " + code.message());
  os = std::move(opened);
  os->SetUnbuffered();
  size = sizeof(kiln_abi_weights_header);
  os->write_zeros(size);
  return takeError();
}

template <typename T>
static ArrayRef<uint8_t> asBytes(ArrayRef<T> values) {
  return {reinterpret_cast<const uint8_t *>(values.data()),
          values.size() * sizeof(T)};
}

void WeightsFile::flushBlock() {
  if (block.empty())
    return;
  uint64_t hash = llvm::xxHash64(asBytes<char>(block));
  checksum = llvm::xxHash64(asBytes<uint64_t>({checksum, hash}));
  if (!os->has_error())
    os->write(block.data(), block.size());
  block.clear();
}

void WeightsFile::append(ArrayRef<char> bytes) {
  size += std::ssize(bytes);
  while (!bytes.empty()) {
    ArrayRef<char> part =
        bytes.take_front(KILN_ABI_WEIGHTS_BLOCK - block.size());
    block.append(part.begin(), part.end());
    bytes = bytes.drop_front(part.size());
    if (block.size() == KILN_ABI_WEIGHTS_BLOCK)
      flushBlock();
  }
}

int64_t WeightsFile::add(const Tensor &value) {
  llvm::XXH128_hash_t hash = {};
  forEachChunk(value.getBytes(), [&](ArrayRef<char> chunk) {
    hash = llvm::xxh3_128bits(asBytes<llvm::XXH128_hash_t>(
        {hash, llvm::xxh3_128bits(asBytes(chunk))}));
  });
  auto [entry, isNew] = offsets.try_emplace({hash.low64, hash.high64});
  if (!isNew)
    return entry->second;
  static constexpr char kPadding[KILN_ABI_ALIGNMENT] = {};
  append({kPadding, llvm::alignTo(size, KILN_ABI_ALIGNMENT) - size});
  entry->second = size;
  forEachChunk(value.getBytes(), [&](ArrayRef<char> chunk) { append(chunk); });
  return entry->second;
}

Error WeightsFile::addConstants(mlir::ModuleOp module) {
  SmallVector<sched::ConstantOp> constants;
  module.walk([&](sched::ConstantOp op) {
    if (op.getDevice() == kHost)
      constants.push_back(op);
  });
  WeightStore &store = getWeights(module.getContext());
  mlir::Builder builder(module.getContext());
  DenseMap<mlir::StringAttr, mlir::IntegerAttr> placed;
  for (sched::ConstantOp op : constants) {
    mlir::IntegerAttr &offset = placed[op.getKeyAttr()];
    if (!offset) {
      const Tensor *value = store.find(op.getKey());
      if (!value)
        return makeError("the weight " + quote(op.getKey()) + " has no value");
      offset = builder.getI64IntegerAttr(add(*value));
      store.erase(op.getKey());
    }
    op->setAttr(sched::kFileOffsetAttr, offset);
  }
  return takeError();
}

llvm::GlobalVariable &WeightsFile::declareHeader(llvm::Module &code) {
  return *code.getOrInsertGlobal(
      "kiln.weights_header",
      llvm::ArrayType::get(llvm::Type::getInt8Ty(code.getContext()),
                           sizeof(kiln_abi_weights_header)));
}

Error WeightsFile::finish(llvm::Module &code) {
  flushBlock();
  kiln_abi_weights_header header = {KILN_ABI_WEIGHTS_MAGIC,
                                    KILN_ABI_WEIGHTS_VERSION, size, checksum};
  ArrayRef<uint8_t> bytes = asBytes<kiln_abi_weights_header>(header);
  os->seek(0);
  *os << llvm::toStringRef(bytes);
  os->close();

  llvm::GlobalVariable &global = declareHeader(code);
  global.setInitializer(llvm::ConstantDataArray::get(code.getContext(), bytes));
  global.setConstant(true);
  global.setLinkage(llvm::GlobalValue::PrivateLinkage);
  global.setAlignment(llvm::Align(alignof(kiln_abi_weights_header)));
  return takeError();
}
