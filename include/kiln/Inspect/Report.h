//===- Report.h - The description that kiln show prints -------------------===//

#ifndef KILN_INSPECT_REPORT_H
#define KILN_INSPECT_REPORT_H

#include "Kiln/IR/Signature.h"
#include "kiln/Import/Outline.h"
#include "kiln/Inspect/Figures.h"

namespace kiln::inspect {

/// All that could be learnt of a model. Any part may be missing.
struct Report {
  void print(raw_ostream &os) const;

  std::string path;
  Outline outline;
  /// Further lines on the file, each with its label.
  SmallVector<std::pair<std::string, std::string>, 0> notes;
  SmallVector<Signature, 0> entries;
  /// The model's own, and those of optimizers and random generators.
  SmallVector<TensorSpec, 0> variables, internalVariables;
  Figures figures;
  /// Why it does not import or compile, if the outline does not say.
  std::string problem;
};

} // namespace kiln::inspect

#endif // KILN_INSPECT_REPORT_H
