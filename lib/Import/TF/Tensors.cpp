//===- Tensors.cpp - TensorFlow's types and constants ---------------------===//

#include "Tensors.h"

#include "kiln/Builder/Builder.h"
#include "kiln/Support/Limits.h"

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

void tf::checkSizes(ArrayRef<int64_t> sizes, const Twine &what) {
  try {
    checkShape(Shape(sizes));
  } catch (const BuildError &error) {
    fail(what, " has an invalid shape: ", error.what());
  }
}

SmallVector<int64_t> tf::getFixedSizes(const proto::Shape &shape,
                                       const Twine &what) {
  std::optional<SmallVector<int64_t>> sizes = getSizes(shape);
  if (!sizes)
    fail(what, " has an unknown rank");
  checkSizes(*sizes, what);
  return *sizes;
}

namespace {
/// The numbers that a constant lists. Each has an element's bits in its low
/// bytes. The last one repeats, and none at all means zeros.
struct Listed {
  template <typename T>
  Listed(const google::protobuf::RepeatedField<T> &field)
      : data(reinterpret_cast<const char *>(field.data())), count(field.size()),
        stride(sizeof(T)) {}

  Tensor fill(DType type, ArrayRef<int64_t> shape) const {
    Tensor result(type, shape);
    char *out = result.getMutableBytes().data();
    int64_t width = getByteSize(type);
    for (int64_t i = 0; i < result.getNumElements() && count > 0; ++i)
      out = std::copy_n(data + std::min(i, count - 1) * stride, width, out);
    return result;
  }

  const char *data;
  int64_t count, stride;
};
} // namespace

static DType getType(const proto::Tensor &tensor) {
  return toDType(tensor.dtype(), "a constant");
}

SmallVector<int64_t> tf::getFixedSizes(const proto::Tensor &tensor) {
  return getFixedSizes(tensor.tensor_shape(), "a constant");
}

static Listed getListed(const proto::Tensor &tensor) {
  switch (getType(tensor)) {
  case DType::Bool:
    return tensor.bool_val();
  case DType::F16:
  case DType::BF16:
    return tensor.half_val();
  case DType::F32:
    return tensor.float_val();
  case DType::F64:
    return tensor.double_val();
  case DType::I64:
    return tensor.int64_val();
  case DType::U32:
    return tensor.uint32_val();
  case DType::U64:
    return tensor.uint64_val();
  default:
    return tensor.int_val();
  }
}

int64_t tf::countRepeats(const proto::Tensor &tensor) {
  SmallVector<int64_t> shape = getFixedSizes(tensor);
  if (!tensor.tensor_content().empty() || llvm::is_contained(shape, 0))
    return 0;
  int64_t count = llvm::product_of(shape), listed = getListed(tensor).count;
  if (listed > count)
    fail("a constant has shape ", ArrayRef(shape), " but ", listed, " values");
  return count - listed;
}

std::optional<Tensor> tf::findSplat(const proto::Tensor &tensor) {
  if (countRepeats(tensor) == 0 || getListed(tensor).count > 1)
    return std::nullopt;
  return getListed(tensor).fill(getType(tensor), {});
}

Tensor tf::readTensor(const proto::Tensor &tensor,
                      std::shared_ptr<const void> owner) {
  DType type = getType(tensor);
  SmallVector<int64_t> shape = getFixedSizes(tensor);
  if (countRepeats(tensor) > limits::kFoldedElements.most)
    fail("repeating a value to fill ", describeTensor(type, shape), " takes ",
         limits::kFoldedElements.describe());
  const std::string &raw = tensor.tensor_content();
  if (raw.empty())
    return getListed(tensor).fill(type, shape);
  if (std::ssize(raw) != getCheckedByteSize(type, shape))
    fail("a constant is ", describeTensor(type, shape), " but has ", raw.size(),
         " bytes of data");
  return normalizeBools(Tensor::fromBytes(type, shape, {raw.data(), raw.size()},
                                          std::move(owner)));
}
