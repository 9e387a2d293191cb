//===- Drawing.h - A graph as a picture, by way of Graphviz ---------------===//

#ifndef KILN_INSPECT_DRAWING_H
#define KILN_INSPECT_DRAWING_H

#include "kiln/Inspect/Dataflow.h"

namespace kiln::inspect {

struct DrawingOptions {
  std::string title;
  /// The levels of scopes to show. With 0, as many as stay readable.
  int depth = 0;
  /// If set, only the scopes whose path ends so, and their neighbours.
  std::string scope;
  /// Whether the vertices' times are those of one call, and so worth stating.
  bool isTimePerCall = false;
};

/// The drawing in the DOT language. It is coloured by time if there are times,
/// else by device if there is a GPU, and else by the kind of op.
Expected<std::string> writeDot(const Dataflow &flow,
                               const DrawingOptions &options);

/// The path of Graphviz's `dot`, or an error that says what to install.
Expected<std::string> findGraphviz();

/// Lays out `dot`, and writes it to `path` in `format`, such as "svg".
Error render(StringRef dot, StringRef format, StringRef path);

} // namespace kiln::inspect

#endif // KILN_INSPECT_DRAWING_H
