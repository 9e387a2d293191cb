//===- Simulator.h - Runs an instrumented entry on the samples ------------===//

#ifndef KILN_LIB_DRIVER_SIMULATOR_H
#define KILN_LIB_DRIVER_SIMULATOR_H

#include "CalibrationData.h"
#include "Kiln/Precision/Instrument.h"
#include "Kiln/Precision/Levels.h"
#include "kiln/Driver/Library.h"
#include "kiln/Interpreter/Interpreter.h"

namespace kiln {

/// The outputs of each of some calls.
using Results = std::vector<SmallVector<Tensor, 0>>;

/// A compiled copy of an entry, in which each layer can be made to compute what
/// it will once it is quantized.
class Simulator {
public:
  /// `library` is the instrumented entry, and `state` what the model's own
  /// variables start as. The arguments must outlive it.
  Simulator(Library &library, const QuantizationPlan &plan,
            const CalibrationData &data, VariableValues state);

  /// Runs all samples in f32, and chooses the levels. It comes first.
  Error calibrate();

  const QuantizationPlan &getPlan() const { return plan; }
  const Levels &getLevels() const { return levels; }

  /// About how many multiplications the layers do for one sample.
  double getWorkPerSample() const { return work; }

  /// Does nothing to a layer that has no levels.
  void setQuantized(size_t layer, bool isQuantized);

  /// Runs the first `samples`, as on a new instance.
  Expected<Results> run(int64_t samples, bool keepsResults = true);

private:
  std::vector<double> read(Probe probe, size_t index, DType type,
                           int64_t count);
  void write(Probe probe, size_t index, const Tensor &value);
  ChannelMoments readMoments(size_t layer);

  Library &library;
  const QuantizationPlan &plan;
  const CalibrationData &data;
  VariableValues state;
  Levels levels;
  double work = 0;
};

} // namespace kiln

#endif // KILN_LIB_DRIVER_SIMULATOR_H
