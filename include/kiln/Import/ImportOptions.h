//===- ImportOptions.h - What to take from a model ------------------------===//

#ifndef KILN_IMPORT_IMPORTOPTIONS_H
#define KILN_IMPORT_IMPORTOPTIONS_H

#include "kiln/Shape/Dim.h"
#include "kiln/Weights/Tensor.h"

#include <map>

namespace kiln {

/// The flags that belong to one entry.
struct EntryOptions {
  /// `--input` and `--output`: any tensors of the graph, in flag order.
  SmallVector<std::string> inputs, outputs;

  /// `--grad`, and each `--wrt` as given: a list of names with commas between.
  /// `outputs` may name the gradients too, which does not move them.
  std::string grad;
  SmallVector<std::string> wrt;

  /// `--signature`: a SavedModel's function, or "" for its default.
  std::string signature;

  /// `--run`: nodes of a TensorFlow graph that run for their effects.
  SmallVector<std::string> targets;
};

/// How dropout and batch norm behave.
enum class Mode : uint8_t {
  /// As the model says.
  AsExported,
  Inference,
  /// As the model says, and running statistics are variables that it updates.
  Training
};

/// The flags that decide an entry's signature, for any model format. An
/// importer refuses a name that matches nothing, and lists those that would.
struct ImportOptions : EntryOptions {
  Mode mode = Mode::AsExported;

  /// `--mutable`: patterns. An importer makes no variables of them, but does
  /// not rely on the value of a weight that is named here or is floating-point.
  SmallVector<std::string> mutables;

  /// `--dim`: a constant fixes an open dimension, and a symbol renames it. The
  /// key is its name, or INPUT.AXIS.
  std::map<std::string, Dim> dims;

  /// `--max-dim`: keyed by a dimension's name after `dims` has applied.
  std::map<std::string, int64_t> maxDims;

  /// `--shape`: each size is a constant or a symbol.
  std::map<std::string, Shape> shapes;

  /// `--const`: inputs whose value is fixed. They leave the signature.
  std::map<std::string, Tensor> constants;

  /// `--weights`: replacements, under the model's own names and layouts.
  std::map<std::string, Tensor> weights;

  /// The values that `kiln run` is about to pass. Each must fit its
  /// declaration. An input without one leaves the signature, if the outputs do
  /// not need it. They give the type and rank of a fed tensor that declares
  /// none.
  std::optional<std::map<std::string, Tensor>> samples;

  /// Whether `samples` also fix the open dimensions, and the values of inputs
  /// that an op needs at compile time. Such inputs stay in the signature.
  bool specialize = false;

  /// `--init`: nodes of a TensorFlow graph that give variables their first
  /// values. The driver imports them as the targets of an entry of their own.
  SmallVector<std::string> initializers;

  /// `--restore`: a TensorFlow checkpoint.
  std::string restore;

  /// `--no-asserts`: drop the model's assertions and numeric checks.
  bool noAsserts = false;

  /// `--strict-placement`: a device that the model asks for is a demand.
  bool strictPlacement = false;
};

} // namespace kiln

#endif // KILN_IMPORT_IMPORTOPTIONS_H
