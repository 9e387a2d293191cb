//===- Tensors.cpp - TensorFlow's types and constants ---------------------===//

#include "Tensors.h"

#include <map>

using namespace kiln;
using namespace kiln::tf;

proto::DataType tf::removeRef(proto::DataType type) {
  constexpr int kRefOffset = 100;
  return type > kRefOffset ? proto::DataType(type - kRefOffset) : type;
}

std::optional<DType> tf::findDType(proto::DataType type) {
  using namespace proto;
  static const std::map<DataType, DType> kTypes = {
      {DT_FLOAT, DType::F32},  {DT_DOUBLE, DType::F64},
      {DT_HALF, DType::F16},   {DT_BFLOAT16, DType::BF16},
      {DT_INT8, DType::I8},    {DT_INT16, DType::I16},
      {DT_INT32, DType::I32},  {DT_INT64, DType::I64},
      {DT_UINT8, DType::U8},   {DT_UINT16, DType::U16},
      {DT_UINT32, DType::U32}, {DT_UINT64, DType::U64},
      {DT_QINT8, DType::I8},   {DT_QUINT8, DType::U8},
      {DT_QINT16, DType::I16}, {DT_QUINT16, DType::U16},
      {DT_QINT32, DType::I32}, {DT_BOOL, DType::Bool}};
  auto it = kTypes.find(removeRef(type));
  return it == kTypes.end() ? std::nullopt : std::optional(it->second);
}

std::string tf::getTypeName(proto::DataType type) {
  if (std::optional<DType> known = findDType(type); known && isFloat(*known))
    return getName(*known).str();
  if (type == proto::DT_INVALID)
    return "unknown";
  return StringRef(proto::DataType_Name(removeRef(type))).substr(3).lower();
}

DType tf::toDType(proto::DataType type, const Twine &what) {
  if (std::optional<DType> known = findDType(type))
    return *known;
  fail(what, " has the element type ", getTypeName(type),
       ", which kiln does not support");
}

std::optional<SmallVector<int64_t>> tf::getSizes(const proto::Shape &shape) {
  if (shape.unknown_rank())
    return std::nullopt;
  SmallVector<int64_t> sizes;
  for (const proto::Shape::Dim &dim : shape.dim())
    sizes.push_back(std::max<int64_t>(dim.size(), -1));
  return sizes;
}

/// The shape of a constant, whose elements take `width` bytes.
static SmallVector<int64_t> getCheckedShape(const proto::Tensor &tensor,
                                            DType width) {
  std::optional<SmallVector<int64_t>> shape = getSizes(tensor.tensor_shape());
  if (!shape)
    fail("a constant has an unknown rank");
  if (!getCheckedByteSize(width, *shape))
    fail("a constant has the invalid shape ", ArrayRef(*shape));
  return *shape;
}

/// Reads a field that lists numbers, each of which holds an element's bits in
/// its low bytes. The last one repeats, and none at all means zeros.
template <typename T>
static Tensor readListed(const google::protobuf::RepeatedField<T> &values,
                         DType type, ArrayRef<int64_t> shape) {
  Tensor result(type, shape);
  int64_t count = result.getNumElements(), width = getByteSize(type);
  if (values.size() > count && count != 0)
    fail("a constant has shape ", shape, " but ", values.size(), " values");
  char *out = result.getMutableBytes().data();
  for (int64_t i = 0; i < count && !values.empty(); ++i) {
    const T &value = values[int(std::min<int64_t>(i, values.size() - 1))];
    out = std::copy_n(reinterpret_cast<const char *>(&value), width, out);
  }
  return result;
}

Tensor tf::normalizeBools(const Tensor &value) {
  if (value.getDType() != DType::Bool)
    return value;
  Tensor result(DType::Bool, value.getShape());
  llvm::transform(value.getBytes(), result.getMutableBytes().begin(),
                  [](char byte) { return char(byte != 0); });
  return result;
}

Tensor tf::readTensor(const proto::Tensor &tensor,
                      std::shared_ptr<const void> owner) {
  DType type = toDType(tensor.dtype(), "a constant");
  SmallVector<int64_t> shape = getCheckedShape(tensor, type);
  if (const std::string &raw = tensor.tensor_content(); !raw.empty()) {
    if (std::ssize(raw) != getCheckedByteSize(type, shape))
      fail("a constant is ", describeTensor(type, shape), " but has ",
           raw.size(), " bytes of data");
    return normalizeBools(Tensor::fromBytes(
        type, shape, {raw.data(), raw.size()}, std::move(owner)));
  }
  switch (type) {
  case DType::Bool:
    return readListed(tensor.bool_val(), type, shape);
  case DType::F16:
  case DType::BF16:
    return readListed(tensor.half_val(), type, shape);
  case DType::F32:
    return readListed(tensor.float_val(), type, shape);
  case DType::F64:
    return readListed(tensor.double_val(), type, shape);
  case DType::I64:
    return readListed(tensor.int64_val(), type, shape);
  case DType::U32:
    return readListed(tensor.uint32_val(), type, shape);
  case DType::U64:
    return readListed(tensor.uint64_val(), type, shape);
  default:
    return readListed(tensor.int_val(), type, shape);
  }
}

SmallVector<std::string> tf::readStrings(const proto::Tensor &tensor) {
  // Strings are messages and keys here, so a huge count can only be a fault.
  constexpr int64_t kMostRepeats = 1 << 20;
  SmallVector<std::string> strings(tensor.string_val().begin(),
                                   tensor.string_val().end());
  int64_t count = llvm::product_of(getCheckedShape(tensor, DType::U8));
  if (count > std::ssize(strings) + kMostRepeats)
    fail("a constant repeats a string ", count, " times");
  strings.resize(count, strings.empty() ? "" : std::string(strings.back()));
  return strings;
}
