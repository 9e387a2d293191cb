//===- Checkpoint.cpp - The tensors of a TensorFlow checkpoint ------------===//

#include "Checkpoint.h"

#include "ProtoFile.h"
#include "SortedTable.h"
#include "kiln/Support/Checksum.h"
#include "kiln/Support/ModelFolder.h"
#include "kiln/Support/Text.h"
#include "kiln/Support/Varint.h"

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
std::string Checkpoint::readNewestPrefix(StringRef statePath) {
  owner = statePath;
  if (!fs::is_regular_file(statePath))
    fail(quote(statePath), " is not an ordinary file");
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

std::string Checkpoint::findPrefix(StringRef path) {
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

std::shared_ptr<const llvm::MemoryBuffer>
Checkpoint::open(StringRef path) const {
  if (!owner.empty())
    if (Error error = checkInModelFolder(owner, path))
      fail(llvm::toString(std::move(error)), ", or name it with --restore");
  return mapFile(path);
}

/// No two entries share bytes, so the tensors are no larger than the files.
void Checkpoint::checkRanges() const {
  using Entry = decltype(entries)::value_type;
  SmallVector<const Entry *> stored;
  for (const Entry &entry : entries)
    if (entry.second.size() > 0 && entry.second.offset() >= 0)
      stored.push_back(&entry);
  auto getStart = [](const Entry *entry) {
    return std::pair(entry->second.shard_id(), entry->second.offset());
  };
  std::ranges::sort(stored, {}, getStart);
  for (size_t i = 1; i < stored.size(); ++i) {
    const auto &[key, entry] = *stored[i - 1];
    const auto &[nextKey, next] = *stored[i];
    if (entry.shard_id() == next.shard_id() &&
        next.offset() - entry.offset() < entry.size())
      fail("is damaged: ", quote(key), " and ", quote(nextKey), " overlap");
  }
}

Checkpoint::Checkpoint(StringRef path, StringRef owner)
    : owner(owner), prefix(findPrefix(path)) {
  std::string indexPath = prefix + ".index";
  std::shared_ptr<const llvm::MemoryBuffer> index = open(indexPath);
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
    checkRanges();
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
    shard = open(path);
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
  if (bytes.size() > INT32_MAX ||
      !objects.ParseFromArray(bytes.data(), int(bytes.size())))
    fail("the checkpoint ", quote(prefix), " has a malformed list of objects");
}

static SmallVector<int64_t> getStoredShape(const proto::BundleEntry &entry,
                                           StringRef name) {
  return getFixedSizes(entry.shape(), "the checkpoint's " + quote(name));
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

static SmallVector<int64_t> getOrigin(const proto::BundleEntry::Slice &slice) {
  SmallVector<int64_t> origin;
  for (const proto::BundleEntry::Slice::Extent &extent : slice.extent())
    origin.push_back(extent.start());
  return origin;
}

/// Fails unless a part of shape `inner` that starts at `origin` lies in
/// `outer`.
static void checkFits(ArrayRef<int64_t> outer, ArrayRef<int64_t> inner,
                      ArrayRef<int64_t> origin, StringRef name) {
  if (inner.size() != outer.size() || origin.size() != outer.size() ||
      llvm::any_of(llvm::seq(outer.size()), [&](size_t axis) {
        return origin[axis] < 0 || origin[axis] > outer[axis] - inner[axis];
      }))
    fail("a slice of shape ", inner, " at ", origin, " does not fit ",
         quote(name), ", which the checkpoint has with shape ", outer);
}

/// Calls `visit` with the byte offsets, in `whole` and in `part`, and the
/// length of each row of a part that starts at `origin`.
static void forEachRow(const Tensor &whole, const Tensor &part,
                       ArrayRef<int64_t> origin,
                       function_ref<void(int64_t, int64_t, int64_t)> visit) {
  ArrayRef<int64_t> outer = whole.getShape(), inner = part.getShape();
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
  DType type = toDType(entry.dtype(), quote(key));
  SmallVector<int64_t> shape = getStoredShape(entry, key);

  // The parts come first, so that the files vouch for the size of the whole.
  SmallVector<std::pair<Tensor, SmallVector<int64_t>>, 0> parts;
  llvm::DenseSet<const proto::BundleEntry *> seen;
  int64_t count = 0, wanted = *getCheckedByteSize(DType::U8, shape);
  for (const proto::BundleEntry::Slice &slice : entry.slices()) {
    const proto::BundleEntry *stored = find(getSliceKey(key, slice));
    if (!stored || stored->dtype() != entry.dtype() ||
        !seen.insert(stored).second)
      continue;
    auto &[part, origin] =
        parts.emplace_back(readWhole(*stored, key), getOrigin(slice));
    checkFits(shape, part.getShape(), origin, key);
    count += part.getNumElements();
  }
  if (count != wanted)
    fail("the slices of ", quote(key), " in the checkpoint ", quote(prefix),
         " have ", count, " of its ", wanted, " elements");

  Tensor whole(type, shape);
  std::string isSet(wanted, '\0');
  int64_t width = getByteSize(type);
  for (const auto &[part, origin] : parts) {
    ArrayRef<char> bytes = part.getBytes();
    forEachRow(whole, part, origin,
               [&](int64_t to, int64_t from, int64_t length) {
                 llvm::copy(bytes.slice(from, length),
                            whole.getMutableBytes().begin() + to);
                 std::fill_n(isSet.begin() + to / width, length / width, 1);
               });
  }
  if (StringRef(isSet).contains('\0'))
    fail("the slices of ", quote(key), " in the checkpoint ", quote(prefix),
         " overlap");
  return whole;
}

Tensor Checkpoint::read(const std::string &key, ArrayRef<int64_t> origin,
                        ArrayRef<int64_t> shape) {
  const proto::BundleEntry &entry = entries.at(key);
  checkFits(getStoredShape(entry, key), shape, origin, key);
  // As a rule, a variable is restored in the parts that it was saved in.
  for (const proto::BundleEntry::Slice &slice : entry.slices())
    if (ArrayRef(getOrigin(slice)) == origin)
      if (const proto::BundleEntry *stored = find(getSliceKey(key, slice));
          stored && ArrayRef(getStoredShape(*stored, key)) == shape)
        return readWhole(*stored, key);

  Tensor whole = read(key), part(whole.getDType(), shape);
  forEachRow(whole, part, origin,
             [&](int64_t from, int64_t to, int64_t length) {
               llvm::copy(whole.getBytes().slice(from, length),
                          part.getMutableBytes().begin() + to);
             });
  return part;
}
