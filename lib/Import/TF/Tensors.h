//===- Tensors.h - TensorFlow's types and constants -----------------------===//
//
// These functions throw a BuildError for what is malformed or unsupported.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_TENSORS_H
#define KILN_LIB_IMPORT_TF_TENSORS_H

#include "TFFormat.pb.h"
#include "kiln/Builder/Message.h"
#include "kiln/Weights/Tensor.h"

namespace kiln::tf {

using namespace kiln::build;

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

/// The type of the value, if `type` is that of a reference to a variable.
proto::DataType removeRef(proto::DataType type);

/// The name that Python shows: "float32", "string", "quint8".
std::string getTypeName(proto::DataType type);

/// The type that holds the values of `type`, if kiln has one. A quantized type
/// is the integer of its width.
std::optional<DType> findDType(proto::DataType type);

/// The same for a type that must be supported. `what` names the tensor.
DType toDType(proto::DataType type, const Twine &what);

/// The sizes, with -1 for an unknown one, or nothing if the rank is unknown.
std::optional<SmallVector<int64_t>> getSizes(const proto::Shape &shape);

/// Refuses sizes that no tensor can have. `what` names the tensor.
void checkSizes(ArrayRef<int64_t> sizes, const Twine &what);

/// The sizes of a shape that must be known, and fit for a tensor.
SmallVector<int64_t> getFixedSizes(const proto::Shape &shape,
                                   const Twine &what);

/// The sizes of a constant.
SmallVector<int64_t> getFixedSizes(const proto::Tensor &tensor);

/// How many elements a constant leaves out. They repeat the last one.
int64_t countRepeats(const proto::Tensor &tensor);

/// The scalar that fills a constant, if the file gives it by that alone.
std::optional<Tensor> findSplat(const proto::Tensor &tensor);

/// The value of a constant, in any encoding. It refers to the bytes of
/// `tensor`, which `owner` keeps alive.
Tensor readTensor(const proto::Tensor &tensor,
                  std::shared_ptr<const void> owner);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_TENSORS_H
