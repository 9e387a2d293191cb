//===- Checkpoint.cpp - The tensors of a TensorFlow checkpoint ------------===//

#include "Checkpoint.h"

#include "ProtoFile.h"
#include "SortedTable.h"
#include "kiln/Support/Checksum.h"
#include "kiln/Support/Text.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace kiln;
using namespace kiln::tf;
namespace fs = llvm::sys::fs;

//===----------------------------------------------------------------------===//
// The index
//===----------------------------------------------------------------------===//

/// The newest checkpoint, by the file that TensorFlow keeps beside them.
static std::string readNewestPrefix(StringRef statePath) {
  proto::CheckpointState state;
  ProtoFile(statePath).parse(state, "a list of checkpoints");
  // The path is often absolute, and from the machine that did the training.
  StringRef newest = state.model_checkpoint_path();
  llvm::SmallString<128> beside(llvm::sys::path::parent_path(statePath));
  llvm::SmallString<128> relative(beside);
  llvm::sys::path::append(beside,
                          newest.substr(newest.find_last_of("/\\") + 1));
  if (fs::exists(beside + ".index"))
    return beside.str().str();
  if (llvm::sys::path::is_absolute(newest))
    return newest.str();
  llvm::sys::path::append(relative, newest);
  return relative.str().str();
}

static std::string findPrefix(StringRef path) {
  if (fs::exists(path + ".index"))
    return path.str();
  if (fs::is_directory(path)) {
    std::string folder = path.rtrim('/').str() + "/";
    if (fs::exists(folder + "checkpoint"))
      return readNewestPrefix(folder + "checkpoint");
    for (const char *inner : {"variables/variables", "variables"})
      if (fs::exists(folder + inner + ".index"))
        return folder + inner;
    fail("the folder ", quote(path), " has no file called 'checkpoint'; give ",
         "the checkpoint's prefix, which is its .index file less that ending");
  }
  if (llvm::sys::path::filename(path) == "checkpoint" && fs::exists(path))
    return readNewestPrefix(path);
  auto [stem, ending] = path.rsplit('.');
  if (ending == "index" || ending == "meta" || ending.starts_with("data-"))
    return stem.str();
  if (fs::exists(path))
    fail(quote(path),
         " is not a checkpoint that kiln reads, which has an .index "
         "file; load it in TensorFlow and save it with tf.train.Checkpoint");
  return path.str();
}

Checkpoint::Checkpoint(StringRef path) : prefix(findPrefix(path)) {
  std::string indexPath = prefix + ".index";
  std::shared_ptr<const llvm::MemoryBuffer> index = mapFile(indexPath);
  try {
    proto::BundleHeader header;
    for (const auto &[key, value] : readSortedTable(index->getBuffer())) {
      google::protobuf::Message *message = &header;
      if (!key.empty())
        message = &entries[key];
      if (!message->ParseFromArray(value.data(), int(value.size())))
        fail("is damaged: the entry ", quote(key), " is malformed");
    }
    if (header.endianness() != 0)
      fail("is from a big-endian machine, which kiln does not support");
    shardCount = header.num_shards();
  } catch (const BuildError &error) {
    fail("the checkpoint index ", quote(indexPath), " ", error.what());
  }
  readObjects();
}

const proto::BundleEntry *Checkpoint::find(const std::string &key) const {
  auto found = entries.find(key);
  return found == entries.end() ? nullptr : &found->second;
}

//===----------------------------------------------------------------------===//
// Data
//===----------------------------------------------------------------------===//

std::string Checkpoint::getShardPath(int shard) const {
  return llvm::formatv("{0}.data-{1:d5}-of-{2:d5}", prefix, shard, shardCount);
}

StringRef Checkpoint::getBytes(const proto::BundleEntry &entry,
                               StringRef name) {
  if (entry.size() == 0)
    return "";
  std::string path = getShardPath(entry.shard_id());
  std::shared_ptr<const llvm::MemoryBuffer> &shard = shards[entry.shard_id()];
  if (!shard && !fs::exists(path))
    fail("the checkpoint's shard ", quote(path), ", which holds ", quote(name),
         ", is missing; copy all of the checkpoint's files");
  if (!shard)
    shard = mapFile(path);
  StringRef bytes = shard->getBuffer();
  if (entry.offset() < 0 || entry.size() < 0 ||
      entry.offset() > std::ssize(bytes) - entry.size())
    fail("the checkpoint's shard ", quote(path), " is truncated: it has ",
         bytes.size(), " bytes, but ", quote(name), " needs ", entry.size(),
         " from offset ", entry.offset());
  return bytes.substr(entry.offset(), entry.size());
}

void Checkpoint::verify(const proto::BundleEntry &entry, StringRef name,
                        uint32_t crc) const {
  if (maskCRC(crc) != entry.crc32c())
    fail("the checkpoint's shard ", quote(getShardPath(entry.shard_id())),
         " is damaged: the checksum of ", quote(name), " does not match");
}

void Checkpoint::readObjects() {
  const std::string key = "_CHECKPOINTABLE_OBJECT_GRAPH";
  const proto::BundleEntry *entry = find(key);
  if (!entry)
    return;
  // A string is its length, a checksum of that, and the text. The entry's
  // checksum covers the length as 32 bits.
  StringRef bytes = getBytes(*entry, key);
  auto length = uint32_t(takeVarint(bytes).value_or(0));
  uint32_t crc =
      computeCRC32C({reinterpret_cast<const char *>(&length), sizeof(length)});
  verify(*entry, key, computeCRC32C(bytes, crc));
  bytes = bytes.substr(sizeof(crc));
  if (!objects.ParseFromArray(bytes.data(), int(bytes.size())))
    fail("the checkpoint ", quote(prefix), " has a malformed list of objects");
}

static SmallVector<int64_t> getStoredShape(const proto::BundleEntry &entry,
                                           StringRef name) {
  std::optional<SmallVector<int64_t>> shape = getSizes(entry.shape());
  if (!shape ||
      !getCheckedByteSize(toDType(entry.dtype(), quote(name)), *shape))
    fail("the checkpoint gives ", quote(name), " an invalid shape");
  return *shape;
}

Tensor Checkpoint::readWhole(const proto::BundleEntry &entry, StringRef name) {
  DType type = toDType(entry.dtype(), quote(name));
  SmallVector<int64_t> shape = getStoredShape(entry, name);
  if (getCheckedByteSize(type, shape) != entry.size())
    fail("the checkpoint has ", entry.size(), " bytes for ", quote(name),
         ", which is ", describeTensor(type, shape));
  StringRef bytes = getBytes(entry, name);
  verify(entry, name, computeCRC32C(bytes));
  return normalizeBools(Tensor::fromBytes(
      type, shape, {bytes.data(), bytes.size()}, shards[entry.shard_id()]));
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

/// Appends a number so that bytes sort as numbers do: n ones, a zero, and the
/// value in the rest of n bytes. All are flipped for a negative one.
static void appendOrdered(std::string &key, int64_t value) {
  int bits = llvm::bit_width(uint64_t(value < 0 ? ~value : value));
  int length = std::min(bits / 7 + 1, 8);
  uint64_t coded = uint64_t(value) ^ (((1ULL << length) - 1) << (7 * length));
  for (int byte = length - 1; byte >= 0; --byte)
    key += char(coded >> (8 * byte));
}

/// The key that a slice of the tensor `name` is stored under.
static std::string getSliceKey(StringRef name,
                               const proto::BundleEntry::Slice &slice) {
  std::string key(1, '\0');
  for (char c : name) {
    key += c;
    if (c == '\0' || c == '\xFF')
      key += char(~c);
  }
  key += {'\0', '\1', char(slice.extent_size() != 0)};
  if (slice.extent_size() != 0)
    key += char(slice.extent_size());
  for (const proto::BundleEntry::Slice::Extent &extent : slice.extent()) {
    appendOrdered(key, extent.start());
    appendOrdered(key, extent.has_length() ? extent.length() : -1);
  }
  return key;
}

/// Calls `visit` with the byte offsets, in `whole` and in `part`, and the
/// length of each row of a part that starts at `origin`. Fails unless it lies
/// within.
static void forEachRow(const Tensor &whole, const Tensor &part,
                       ArrayRef<int64_t> origin, StringRef name,
                       function_ref<void(int64_t, int64_t, int64_t)> visit) {
  ArrayRef<int64_t> outer = whole.getShape(), inner = part.getShape();
  if (whole.getDType() != part.getDType() || inner.size() != outer.size() ||
      origin.size() != outer.size() ||
      llvm::any_of(llvm::seq(outer.size()), [&](size_t axis) {
        return origin[axis] < 0 || origin[axis] > outer[axis] - inner[axis];
      }))
    fail("a slice of shape ", inner, " at ", origin, " does not fit ",
         quote(name), ", which the checkpoint has as ",
         describeTensor(whole.getDType(), outer));
  int64_t width = getByteSize(whole.getDType());
  int64_t row = inner.empty() ? 1 : inner.back();
  for (int64_t first = 0; first < part.getNumElements(); first += row) {
    int64_t position = 0, stride = 1, rest = first;
    for (size_t axis : llvm::reverse(llvm::seq(outer.size()))) {
      position += (origin[axis] + rest % inner[axis]) * stride;
      rest /= inner[axis];
      stride *= outer[axis];
    }
    visit(position * width, first * width, row * width);
  }
}

Tensor Checkpoint::read(const std::string &key) {
  const proto::BundleEntry &entry = entries.at(key);
  if (entry.slices().empty())
    return readWhole(entry, key);
  Tensor whole(toDType(entry.dtype(), quote(key)), getStoredShape(entry, key));
  int64_t covered = 0;
  for (const proto::BundleEntry::Slice &slice : entry.slices()) {
    const proto::BundleEntry *stored = find(getSliceKey(key, slice));
    if (!stored)
      continue;
    Tensor part = readWhole(*stored, key);
    SmallVector<int64_t> origin;
    for (const proto::BundleEntry::Slice::Extent &extent : slice.extent())
      origin.push_back(extent.start());
    forEachRow(whole, part, origin, key,
               [&](int64_t to, int64_t from, int64_t length) {
                 llvm::copy(part.getBytes().slice(from, length),
                            whole.getMutableBytes().begin() + to);
               });
    covered += part.getNumElements();
  }
  if (covered != whole.getNumElements())
    fail("the slices of ", quote(key), " in the checkpoint ", quote(prefix),
         " have ", covered, " of its ", whole.getNumElements(), " elements");
  return whole;
}

Tensor Checkpoint::read(const std::string &key, ArrayRef<int64_t> origin,
                        ArrayRef<int64_t> shape) {
  Tensor whole = read(key), part(whole.getDType(), shape);
  forEachRow(whole, part, origin, key,
             [&](int64_t from, int64_t to, int64_t length) {
               llvm::copy(whole.getBytes().slice(from, length),
                          part.getMutableBytes().begin() + to);
             });
  return part;
}
