//===- Tensor.cpp - A tensor's value in the compiler ----------------------===//

#include "kiln/Weights/Tensor.h"

#include "kiln/Support/MappedPages.h"
#include "kiln/Weights/LargeTensors.h"

#include "llvm/Support/MathExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>
#include <new>

using namespace kiln;

std::optional<int64_t> kiln::getCheckedByteSize(DType type,
                                                ArrayRef<int64_t> shape) {
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
    return std::nullopt;
  // An empty tensor has strides too.
  int64_t bytes = getByteSize(type);
  for (int64_t size : shape)
    if (llvm::MulOverflow(bytes, std::max<int64_t>(size, 1), bytes))
      return std::nullopt;
  return llvm::is_contained(shape, 0) ? 0 : bytes;
}

Tensor kiln::normalizeBools(const Tensor &value) {
  if (value.getDType() != DType::Bool)
    return value;
  Tensor result(DType::Bool, value.getShape());
  llvm::transform(value.getBytes(), result.getMutableBytes().begin(),
                  [](char byte) { return char(byte != 0); });
  return result;
}

std::string kiln::describeTensor(DType type, ArrayRef<int64_t> shape) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << getName(type) << '[';
  llvm::interleaveComma(shape, os);
  os << ']';
  return text;
}

static constexpr size_t kLargeBlockBytes = 16 << 20;

namespace {
/// The large blocks whose owner counts every tensor that uses them.
struct LargeBlocks {
  static LargeBlocks &get() {
    static LargeBlocks blocks;
    return blocks;
  }

  using Key = std::pair<const char *, size_t>;
  std::mutex mutex;
  std::map<Key, std::weak_ptr<const void>> owners;
};
} // namespace

/// Records who counts the users of `bytes`. Null says that nobody does.
static void setCounter(ArrayRef<char> bytes,
                       const std::shared_ptr<const void> &owner) {
  if (bytes.size() < kLargeBlockBytes)
    return;
  auto &[mutex, owners] = LargeBlocks::get();
  std::scoped_lock lock(mutex);
  std::erase_if(owners, [](const auto &old) { return old.second.expired(); });
  owners[{bytes.data(), bytes.size()}] = owner;
}

bool kiln::ownsLargeBlock(const Tensor &tensor) {
  ArrayRef<char> bytes = tensor.getBytes();
  auto &[mutex, owners] = LargeBlocks::get();
  std::scoped_lock lock(mutex);
  auto found = owners.find({bytes.data(), bytes.size()});
  return found != owners.end() && found->second.use_count() == 1;
}

Tensor::Tensor(DType type, ArrayRef<int64_t> shape) : type(type), shape(shape) {
  std::optional<int64_t> bytes = getCheckedByteSize(type, shape);
  void *memory = bytes ? std::calloc(std::max<int64_t>(*bytes, 1), 1) : nullptr;
  if (!memory)
    throw std::bad_alloc();
  count = *bytes / getByteSize(type);
  data = static_cast<char *>(memory);
  owner = std::shared_ptr<void>(memory, std::free);
  setCounter(getBytes(), owner);
  noteMemoryUse(*bytes);
}

Tensor Tensor::fromBytes(DType type, ArrayRef<int64_t> shape,
                         ArrayRef<char> bytes,
                         std::shared_ptr<const void> owner) {
  assert(getCheckedByteSize(type, shape) == int64_t(bytes.size()) &&
         "the bytes do not fill the shape");
  if (!owner || reinterpret_cast<uintptr_t>(bytes.data()) % getByteSize(type)) {
    Tensor copy(type, shape);
    char *next = copy.getMutableBytes().data();
    forEachChunk(bytes,
                 [&](ArrayRef<char> chunk) { next = llvm::copy(chunk, next); });
    return copy;
  }
  // If these are another tensor's bytes, its owner does not count this one.
  setCounter(bytes, nullptr);
  Tensor tensor;
  tensor.type = type;
  tensor.shape.assign(shape.begin(), shape.end());
  tensor.count = int64_t(bytes.size()) / getByteSize(type);
  tensor.data = bytes.data();
  tensor.owner = std::move(owner);
  return tensor;
}

Tensor Tensor::scalar(DType type, double value) {
  Tensor tensor(type, {});
  tensor.setFromDouble(0, value);
  return tensor;
}

/// A float that an integer cannot hold saturates, and NaN gives 0.
template <typename To, typename From>
static To convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value))
      return 0;
    if (value <= From(Limits::min()))
      return Limits::min();
    if (value >= From(Limits::max()))
      return Limits::max();
  }
  return static_cast<To>(value);
}

template <typename T>
static T load(const Tensor &tensor, int64_t index) {
  auto read = [&]<typename Stored>(Stored) {
    return convert<T>(tensor.getValues<Stored>()[index]);
  };
  switch (tensor.getDType()) {
  case DType::Bool:
    return tensor.getValues<uint8_t>()[index] != 0;
  case DType::I8:
    return read(int8_t());
  case DType::I16:
    return read(int16_t());
  case DType::I32:
    return read(int32_t());
  case DType::I64:
    return read(int64_t());
  case DType::U8:
    return read(uint8_t());
  case DType::U16:
    return read(uint16_t());
  case DType::U32:
    return read(uint32_t());
  case DType::U64:
    return read(uint64_t());
  case DType::F16:
    return convert<T>(halfToFloat(tensor.getValues<uint16_t>()[index]));
  case DType::BF16:
    return convert<T>(bfloatToFloat(tensor.getValues<uint16_t>()[index]));
  case DType::F32:
    return read(float());
  case DType::F64:
    return read(double());
  }
  llvm_unreachable("unknown element type");
}

template <typename T>
static void store(Tensor &tensor, int64_t index, T value) {
  auto write = [&]<typename Stored>(Stored stored) {
    tensor.getMutableValues<Stored>()[index] = stored;
  };
  switch (tensor.getDType()) {
  case DType::Bool:
    return write(uint8_t(value != 0));
  case DType::I8:
    return write(convert<int8_t>(value));
  case DType::I16:
    return write(convert<int16_t>(value));
  case DType::I32:
    return write(convert<int32_t>(value));
  case DType::I64:
    return write(convert<int64_t>(value));
  case DType::U8:
    return write(convert<uint8_t>(value));
  case DType::U16:
    return write(convert<uint16_t>(value));
  case DType::U32:
    return write(convert<uint32_t>(value));
  case DType::U64:
    return write(convert<uint64_t>(value));
  case DType::F16:
    return write(floatToHalf(static_cast<float>(value)));
  case DType::BF16:
    return write(floatToBFloat(static_cast<float>(value)));
  case DType::F32:
    return write(static_cast<float>(value));
  case DType::F64:
    return write(static_cast<double>(value));
  }
}

double Tensor::getAsDouble(int64_t index) const {
  return load<double>(*this, index);
}

int64_t Tensor::getAsInteger(int64_t index) const {
  return load<int64_t>(*this, index);
}

void Tensor::setFromDouble(int64_t index, double value) {
  store(*this, index, value);
}

void Tensor::setFromInteger(int64_t index, int64_t value) {
  store(*this, index, value);
}

Tensor Tensor::reshape(ArrayRef<int64_t> newShape) const {
  assert(getCheckedByteSize(type, newShape) == std::ssize(getBytes()) &&
         "the shape has another number of elements");
  Tensor result = *this;
  result.shape.assign(newShape.begin(), newShape.end());
  return result;
}

bool Tensor::isSplat() const {
  int64_t size = getByteSize(type);
  return count > 0 && std::memcmp(data, data + size, (count - 1) * size) == 0;
}
