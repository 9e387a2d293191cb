//===- Arguments.h - Fitting a user's tensors to a signature --------------===//

#ifndef KILN_DRIVER_ARGUMENTS_H
#define KILN_DRIVER_ARGUMENTS_H

#include "Kiln/IR/Signature.h"
#include "kiln/Weights/TensorFiles.h"

namespace kiln {

/// The arguments of one call, each list in the order of the signature.
struct Arguments {
  SmallVector<int64_t> dims;
  SmallVector<Tensor, 0> inputs;
};

/// Checks the names, types and shapes of `given`, and coerces the types.
Expected<Arguments> bindArguments(const Signature &signature,
                                  const NamedTensors &given);

/// Makes up inputs to time a model with, once `sizes` has fixed every open
/// dimension. Integers are 0 or 1, so that they are valid as indices.
Expected<Arguments> makeUpArguments(const Signature &signature,
                                    const std::map<std::string, Dim> &sizes);

/// The position of the tensor `name`. `role` is "input" or "output".
Expected<size_t> findTensor(ArrayRef<TensorSpec> tensors, StringRef name,
                            StringRef role);

/// The open dimension that `key`, its name or INPUT.AXIS, means to `flag`.
Expected<std::string> findDim(const Signature &signature, StringRef key,
                              StringRef flag);

/// Takes the values of open dimensions from tensors, one after another.
class DimBinder {
public:
  /// Coerces `value` to the type of `input`, and checks its shape against that
  /// of `input` and the tensors before it.
  Expected<Tensor> bind(const TensorSpec &input, const Tensor &value);

  /// The open dimensions seen so far, all constants.
  const std::map<std::string, Dim> &getSizes() const { return sizes; }

private:
  std::map<std::string, Dim> sizes;
  std::map<std::string, std::string> sources;
};

} // namespace kiln

#endif // KILN_DRIVER_ARGUMENTS_H
