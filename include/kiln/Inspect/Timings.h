//===- Timings.h - Puts a profile's times on a graph ----------------------===//

#ifndef KILN_INSPECT_TIMINGS_H
#define KILN_INSPECT_TIMINGS_H

#include "kiln/Inspect/Dataflow.h"

namespace kiln::inspect {

/// A row of a profile, with its text escaped as the runtime has it.
struct Timing {
  std::string kernel, nodes;
  double seconds = 0;
};

/// Reads the file of `kiln bench --trace`. The times are totals, and the rows
/// come in the order of their first run.
Expected<std::vector<Timing>> readTrace(StringRef path);

/// Gives each row's time to the vertex of the node that does most of its work.
/// Returns the seconds that found none.
double applyTimings(Dataflow &flow, ArrayRef<Timing> timings);

} // namespace kiln::inspect

#endif // KILN_INSPECT_TIMINGS_H
