//===- Events.h - TensorBoard's event files -------------------------------===//

#ifndef KILN_INSPECT_EVENTS_H
#define KILN_INSPECT_EVENTS_H

#include "kiln/Inspect/Dataflow.h"
#include "kiln/Weights/Tensor.h"

namespace kiln::inspect {

/// Gathers the records of one event file.
class Events {
public:
  Events();

  /// TensorBoard forgets what earlier files of the folder have from `step` on,
  /// so a run that resumes leaves one curve.
  void startAt(int64_t step);

  void addGraph(const Dataflow &flow);
  void addScalar(StringRef tag, int64_t step, double value);
  /// Leaves out the elements that are not finite.
  void addHistogram(StringRef tag, int64_t step, const Tensor &values);

  /// The whole records since the last call.
  std::string take() { return std::exchange(bytes, {}); }

private:
  void addEvent(int64_t step, int field, StringRef payload);

  std::string bytes;
};

/// Makes `folder` if need be, and gives a path in it that TensorBoard reads
/// after those of earlier runs.
Expected<std::string> createEventPath(StringRef folder);

} // namespace kiln::inspect

#endif // KILN_INSPECT_EVENTS_H
