//===- Wide.h - Arithmetic in the widest types ----------------------------===//
//
// The interpreter computes in three types: double for floats, int64_t for
// signed integers, and uint64_t for unsigned ones and bool. Storing a result
// rounds or wraps it to the tensor's own type. For + - * / and sqrt on f32 that
// gives exactly what computing in f32 would.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_INTERPRETER_WIDE_H
#define KILN_LIB_INTERPRETER_WIDE_H

#include "Kiln/IR/KilnOps.h"
#include "kiln/Weights/Tensor.h"

#include <cmath>
#include <vector>

namespace kiln::interpreter {

/// Calls `body` with a zero of the wide type of `type`.
template <typename Body>
auto withWideType(DType type, Body &&body) {
  if (isFloat(type))
    return body(double());
  return isSignedInteger(type) ? body(int64_t()) : body(uint64_t());
}

/// Reads the elements from `first` on. W is the wide type of `tensor`.
template <typename W>
void load(const Tensor &tensor, int64_t first, MutableArrayRef<W> values);

/// Writes the elements from `first` on, converted as by `kiln.convert`.
template <typename W>
void store(Tensor &tensor, int64_t first, ArrayRef<W> values);

template <typename W>
std::vector<W> widen(const Tensor &tensor) {
  std::vector<W> values(tensor.getNumElements());
  load<W>(tensor, 0, values);
  return values;
}

template <typename W>
Tensor narrow(const std::vector<W> &values, DType type,
              ArrayRef<int64_t> shape) {
  Tensor result(type, shape);
  store<W>(result, 0, values);
  return result;
}

/// Where arithmetic on W wraps instead of overflowing.
template <typename W>
using Wrapping = std::conditional_t<std::is_integral_v<W>, uint64_t, W>;

template <typename W>
W add(W a, W b) {
  return W(Wrapping<W>(a) + Wrapping<W>(b));
}

template <typename W>
W multiply(W a, W b) {
  return W(Wrapping<W>(a) * Wrapping<W>(b));
}

template <typename W>
W combine(Combiner combiner, W a, W b) {
  switch (combiner) {
  case Combiner::Add:
    return add(a, b);
  case Combiner::Mul:
    return multiply(a, b);
  case Combiner::Max:
    return a > b || std::isnan(a) ? a : b;
  case Combiner::Min:
    return a < b || std::isnan(a) ? a : b;
  }
  llvm_unreachable("unknown combiner");
}

template <typename W>
bool compare(Predicate predicate, W a, W b) {
  switch (predicate) {
  case Predicate::EQ:
    return a == b;
  case Predicate::NE:
    return a != b;
  case Predicate::LT:
    return a < b;
  case Predicate::LE:
    return a <= b;
  case Predicate::GT:
    return a > b;
  case Predicate::GE:
    return a >= b;
  }
  llvm_unreachable("unknown predicate");
}

} // namespace kiln::interpreter

#endif // KILN_LIB_INTERPRETER_WIDE_H
