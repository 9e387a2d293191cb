//===- Folding.h - Which scopes of a drawing are open ---------------------===//

#ifndef KILN_LIB_INSPECT_FOLDING_H
#define KILN_LIB_INSPECT_FOLDING_H

#include "kiln/Inspect/Drawing.h"

namespace kiln::inspect {

/// How each group of a graph is shown.
class Folding {
public:
  enum State : uint8_t {
    /// One box stands for all that is in it.
    Closed,
    /// A frame around its parts.
    Open,
    /// It has no frame, and its name goes before that of its only part.
    Merged,
    /// It has no frame and no name, since it is around all that is drawn.
    Hidden
  };

  static Expected<Folding> create(const Dataflow &flow,
                                  const DrawingOptions &options);

  struct Part {
    SmallVector<size_t, 0> groups, vertices;
    /// The vertices at any depth.
    SmallVector<size_t, 0> all;
    State state = Closed;
    /// Whether it is in a scope that was asked for.
    bool isInFocus = false;
  };
  const Part &operator[](size_t group) const { return parts[group]; }

private:
  explicit Folding(const Dataflow &flow);

  Error focus(StringRef scope, SmallVectorImpl<size_t> &roots);
  size_t open(size_t group, SmallVectorImpl<size_t> &closed, bool isTrial);
  void openWhatFits(SmallVector<size_t> closed, size_t boxes);
  SmallVector<size_t> chooseExamples(ArrayRef<size_t> groups) const;

  const Dataflow &flow;
  std::vector<Part> parts;
};

} // namespace kiln::inspect

#endif // KILN_LIB_INSPECT_FOLDING_H
