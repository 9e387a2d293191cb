//===- Captions.h - What the boxes of a drawing say -----------------------===//

#ifndef KILN_LIB_INSPECT_CAPTIONS_H
#define KILN_LIB_INSPECT_CAPTIONS_H

#include "kiln/Inspect/Dataflow.h"

namespace kiln::inspect {

/// "w [4, 80]".
std::string describeWeight(const Dataflow::Weight &weight);

/// The lines under the title of a vertex, and of a closed group of vertices.
SmallVector<std::string> describeVertex(const Dataflow::Vertex &vertex);
SmallVector<std::string> describeGroup(const Dataflow &flow,
                                       ArrayRef<size_t> group);

} // namespace kiln::inspect

#endif // KILN_LIB_INSPECT_CAPTIONS_H
