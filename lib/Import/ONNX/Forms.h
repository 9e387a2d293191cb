//===- Forms.h - Values that leave a branch or go round a loop ------------===//
//
// A region takes and gives only tensors, so a sequence or an optional value
// crosses its boundary as several, in a form that both sides agree on.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_FORMS_H
#define KILN_LIB_IMPORT_ONNX_FORMS_H

#include "Sequence.h"

namespace kiln::onnx {

/// A way to write some values as tensors. At first it covers no value.
class Form {
public:
  /// Makes this cover `value` too, and says whether `pack` now gives other
  /// tensors.
  bool widen(Builder &builder, const Binding &value);

  /// Appends the tensors for a value that this covers.
  void pack(Builder &builder, const Binding &value, Exprs &tensors) const;
  /// Takes them from the front of `tensors`.
  Binding unpack(Builder &builder, ArrayRef<Expr> &tensors) const;

private:
  enum class Kind : uint8_t { Nothing, Tensor, List, Stack };

  bool widenContent(Builder &builder, const Binding &content);

  Kind kind = Kind::Nothing;
  bool isOptional = false;
  /// One for each element of a list, and else one.
  SmallVector<Pattern, 1> patterns;
};

/// The values that a loop carries. A sequence that its trips only append to is
/// not carried: the new elements are rows of a `scan`, and are copied once.
class CarriedValues {
public:
  CarriedValues(Builder &builder, ArrayRef<Binding> inits);

  /// Calls `buildLoop` until its body gives what the forms provide for.
  Bindings settle(function_ref<Bindings()> buildLoop);

  /// For a loop that cannot have rows.
  void carryAll();
  bool hasRows() const;
  /// Whether every value is a tensor, or is made of rows.
  bool carriesOnlyTensors() const;

  Exprs packInits() const;
  /// The values at the start of a trip.
  Bindings enter(ArrayRef<Expr> state);
  /// Appends to the carried values and the rows of `trip`.
  void leave(ArrayRef<Binding> next, Trip &trip);
  /// Takes the last values from the front of a loop's `results`.
  Bindings finish(ArrayRef<Expr> &results) const;

private:
  struct Slot {
    Binding init;
    Form form = {};
    bool isAppendedTo = false;
    int64_t rowsPerTrip = 0;
  };
  struct Hidden;

  /// Leaves `buildLoop`, for `settle` to call it again.
  [[noreturn]] void retry() const;
  [[noreturn]] void carryAndRetry(Slot &slot) const;

  Builder &builder;
  SmallVector<Slot, 0> slots;
};

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_FORMS_H
