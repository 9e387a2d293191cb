//===- CalibrationData.h - The samples of --calibrate, as calls -----------===//

#ifndef KILN_LIB_DRIVER_CALIBRATIONDATA_H
#define KILN_LIB_DRIVER_CALIBRATIONDATA_H

#include "kiln/Driver/Arguments.h"

namespace kiln {

/// An archive's arrays, cut into calls of one entry.
class CalibrationData {
public:
  /// Checks the arrays for the inputs of `signature`, and ignores any others.
  /// `bounds` are those of `--max-dim`.
  static Expected<CalibrationData>
  create(const Signature &signature, const NamedTensors &arrays,
         const std::map<std::string, int64_t> &bounds);

  int64_t getSampleCount() const { return samples; }

  /// The samples in a call. The last may have fewer, unless this is fixed.
  int64_t getBatchSize() const { return batch; }
  bool isBatchFixed() const { return isFixed; }

  /// The call that starts at the sample `first`, and stops before `end` if it
  /// can. A fixed batch that runs out of samples starts on them again.
  Expected<Arguments> getCall(int64_t first, int64_t end) const;

private:
  enum class Layout : uint8_t {
    Whole, ///< The input of every call.
    Rows,  ///< Its first axis is the input's, and counts the samples.
    Stack  ///< One more axis than the input has, which counts the calls.
  };
  struct Column {
    Tensor values;
    Layout layout;
  };

  Error findRows(const std::map<std::string, int64_t> &bounds);
  Error alignStacks();

  Signature signature;
  SmallVector<Column, 0> columns;
  int64_t samples = 1, batch = 1;
  bool isFixed = true;
};

} // namespace kiln

#endif // KILN_LIB_DRIVER_CALIBRATIONDATA_H
