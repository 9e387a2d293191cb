//===- Coerce.cpp - Accepting a tensor as people save it ------------------===//

#include "kiln/Weights/Coerce.h"

#include "kiln/Support/Advice.h"
#include "kiln/Support/MappedPages.h"

#include "llvm/Support/MathExtras.h"

using namespace kiln;

Expected<Tensor> kiln::coerce(const Tensor &value, DType type) {
  DType given = value.getDType();
  if (given == type)
    return value;
  // NumPy has no bfloat16, so people hold such values in float32.
  if (isFloat(given) &&
      (type == DType::BF16 || (given == DType::F64 && type == DType::F32))) {
    Tensor result(type, value.getShape());
    int64_t i = 0;
    forEachChunk(value.getBytes(), [&](ArrayRef<char> chunk) {
      for (int64_t end = i + std::ssize(chunk) / getByteSize(given); i < end;
           ++i)
        result.setFromDouble(i, value.getAsDouble(i));
    });
    return result;
  }
  if (given == DType::I64 && type == DType::I32) {
    Tensor result(type, value.getShape());
    for (auto [i, element] : llvm::enumerate(value.getValues<int64_t>())) {
      if (!llvm::isInt<32>(element))
        return makeError("holds " + Twine(element) +
                         ", which does not fit the int32 that the model needs");
      result.getMutableValues<int32_t>()[i] = static_cast<int32_t>(element);
    }
    return result;
  }
  return makeError(
      "has type " + getName(given) + ", but the model needs " + getName(type) +
      adviseCommandLine("; convert it with astype(\"" +
                        getName(type == DType::BF16 ? DType::F32 : type) +
                        "\")"));
}
