//===- Tensor.h - A tensor's value in the compiler ------------------------===//

#ifndef KILN_WEIGHTS_TENSOR_H
#define KILN_WEIGHTS_TENSOR_H

#include "kiln/Support/DType.h"

#include <memory>

namespace kiln {

/// A dense row-major array. Copies share the data, which is written only by
/// whoever has just allocated it.
class Tensor {
public:
  /// An empty f32 vector.
  Tensor() = default;

  /// Allocates a tensor of zeros. Throws std::bad_alloc if memory runs out.
  Tensor(DType type, ArrayRef<int64_t> shape);

  /// Refers to `bytes`, which `owner` keeps alive. They are copied instead if
  /// there is no owner, or if they are not aligned to the element.
  static Tensor fromBytes(DType type, ArrayRef<int64_t> shape,
                          ArrayRef<char> bytes,
                          std::shared_ptr<const void> owner = nullptr);

  template <typename T>
  static Tensor fromValues(DType type, ArrayRef<int64_t> shape,
                           ArrayRef<T> values) {
    return fromBytes(type, shape,
                     {reinterpret_cast<const char *>(values.data()),
                      values.size() * sizeof(T)});
  }

  /// A tensor of rank 0 with `value` converted to `type`.
  static Tensor scalar(DType type, double value);

  DType getDType() const { return type; }
  ArrayRef<int64_t> getShape() const { return shape; }
  int64_t getRank() const { return static_cast<int64_t>(shape.size()); }
  int64_t getNumElements() const { return count; }

  ArrayRef<char> getBytes() const {
    return {data, static_cast<size_t>(count * getByteSize(type))};
  }
  MutableArrayRef<char> getMutableBytes() {
    return {const_cast<char *>(data), getBytes().size()};
  }

  template <typename T>
  ArrayRef<T> getValues() const {
    assert(int64_t(sizeof(T)) == getByteSize(type) && "wrong element type");
    return {reinterpret_cast<const T *>(data), static_cast<size_t>(count)};
  }
  template <typename T>
  MutableArrayRef<T> getMutableValues() {
    return {const_cast<T *>(getValues<T>().data()), static_cast<size_t>(count)};
  }

  /// One element of any type. A float saturates as an integer, and NaN gives 0.
  /// Not for inner loops.
  double getAsDouble(int64_t index) const;
  int64_t getAsInteger(int64_t index) const;
  void setFromDouble(int64_t index, double value);
  void setFromInteger(int64_t index, int64_t value);

  /// The same data under a shape with as many elements.
  Tensor reshape(ArrayRef<int64_t> newShape) const;

  /// Whether there are elements and all have the same bits.
  bool isSplat() const;

private:
  DType type = DType::F32;
  SmallVector<int64_t, 4> shape = {0};
  int64_t count = 0;
  const char *data = nullptr;
  std::shared_ptr<const void> owner;
};

/// The bytes in a tensor, or nothing if a size is negative or they overflow.
/// Readers call this before they trust a shape from a file.
std::optional<int64_t> getCheckedByteSize(DType type, ArrayRef<int64_t> shape);

/// The same value with every bool 0 or 1, which generated code relies on. Bytes
/// from outside kiln go through this.
Tensor normalizeBools(const Tensor &value);

/// A type and shape for messages: "float32[2, 3]".
std::string describeTensor(DType type, ArrayRef<int64_t> shape);

} // namespace kiln

#endif // KILN_WEIGHTS_TENSOR_H
