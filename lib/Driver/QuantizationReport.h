//===- QuantizationReport.h - What quantizing costs, and where ------------===//

#ifndef KILN_LIB_DRIVER_QUANTIZATIONREPORT_H
#define KILN_LIB_DRIVER_QUANTIZATIONREPORT_H

#include "Simulator.h"

namespace kiln {

/// Measures the error of each of `outputs` against f32, and what each layer
/// adds to that. `simulator` has been calibrated on `data`.
Error reportQuantization(Simulator &simulator, const CalibrationData &data,
                         ArrayRef<TensorSpec> outputs, raw_ostream &os);

} // namespace kiln

#endif // KILN_LIB_DRIVER_QUANTIZATIONREPORT_H
