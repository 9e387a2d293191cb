//===- Wide.cpp - Arithmetic in the widest types --------------------------===//

#include "Wide.h"

#include <limits>

using namespace kiln;

template <typename W>
void interpreter::load(const Tensor &tensor, int64_t first,
                       MutableArrayRef<W> values) {
  auto read = [&]<typename T>(T, auto decode) {
    llvm::transform(tensor.getValues<T>().slice(first, values.size()),
                    values.begin(), decode);
  };
  auto plain = [&](auto type) { read(type, std::identity()); };
  int64_t size = getByteSize(tensor.getDType());
  if (size == sizeof(W))
    return plain(W());
  if constexpr (std::is_same_v<W, double>) {
    if (size == 4)
      return plain(float());
    read(uint16_t(),
         tensor.getDType() == DType::F16 ? halfToFloat : bfloatToFloat);
  } else if constexpr (std::is_signed_v<W>) {
    size == 1   ? plain(int8_t())
    : size == 2 ? plain(int16_t())
                : plain(int32_t());
  } else {
    size == 1   ? plain(uint8_t())
    : size == 2 ? plain(uint16_t())
                : plain(uint32_t());
  }
}

template <typename T, typename W>
static T convert(W value) {
  if constexpr (std::is_integral_v<T> && std::is_same_v<W, double>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value))
      return 0;
    if (value <= double(Limits::min()))
      return Limits::min();
    if (value >= double(Limits::max()))
      return Limits::max();
  }
  return static_cast<T>(value);
}

template <typename W>
void interpreter::store(Tensor &tensor, int64_t first, ArrayRef<W> values) {
  auto write = [&]<typename T>(T, auto encode) {
    llvm::transform(values, tensor.getMutableValues<T>().begin() + first,
                    encode);
  };
  auto plain = [&]<typename T>(T type) {
    write(type, [](W value) { return convert<T>(value); });
  };
  switch (tensor.getDType()) {
  case DType::Bool:
    return write(uint8_t(), [](W value) { return value != 0; });
  case DType::I8:
    return plain(int8_t());
  case DType::I16:
    return plain(int16_t());
  case DType::I32:
    return plain(int32_t());
  case DType::I64:
    return plain(int64_t());
  case DType::U8:
    return plain(uint8_t());
  case DType::U16:
    return plain(uint16_t());
  case DType::U32:
    return plain(uint32_t());
  case DType::U64:
    return plain(uint64_t());
  case DType::F16:
    return write(uint16_t(), [](W value) { return floatToHalf(float(value)); });
  case DType::BF16:
    return write(uint16_t(),
                 [](W value) { return floatToBFloat(float(value)); });
  case DType::F32:
    return plain(float());
  case DType::F64:
    return plain(double());
  }
}

namespace kiln::interpreter {
template void load(const Tensor &, int64_t, MutableArrayRef<double>);
template void load(const Tensor &, int64_t, MutableArrayRef<int64_t>);
template void load(const Tensor &, int64_t, MutableArrayRef<uint64_t>);
template void store(Tensor &, int64_t, ArrayRef<double>);
template void store(Tensor &, int64_t, ArrayRef<int64_t>);
template void store(Tensor &, int64_t, ArrayRef<uint64_t>);
} // namespace kiln::interpreter
