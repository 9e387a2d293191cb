//===- Instrument.h - Makes an entry measure and imitate quantization -----===//
//
// All that an instrumented entry takes and gives beyond its signature is in
// variables. So it works within branches and loops, adds up over calls, and is
// compiled once for both gathering statistics and trying levels out.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_INSTRUMENT_H
#define KILN_DIALECTS_KILN_PRECISION_INSTRUMENT_H

#include "Kiln/Precision/QuantizationPlan.h"

namespace kiln {

/// The variables. Each activation has the first four, and each layer the rest,
/// but an embedding only `Weights`.
enum class Probe : uint8_t {
  Lowest,     ///< f32 for each channel, so far.
  Highest,    ///< The same.
  Factors,    ///< As in `ActivationLevels`.
  ZeroPoint,  ///< A ui8 scalar.
  Sum,        ///< f64 for each channel of the operand, so far.
  SquareSum,  ///< The same.
  Count,      ///< An i64 scalar: the terms of each of those.
  IsRounded,  ///< A bool scalar: whether the operand is rounded to its levels.
  Correction, ///< As in `WeightLevels`.
  Weights     ///< Zeros until they are written.
};

/// That of the activation or layer `index` of the plan.
std::string getProbeName(Probe probe, size_t index);

void instrument(const QuantizationPlan &plan);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PRECISION_INSTRUMENT_H
