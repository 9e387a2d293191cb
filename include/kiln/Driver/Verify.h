//===- Verify.h - Compiled code against the interpreter -------------------===//

#ifndef KILN_DRIVER_VERIFY_H
#define KILN_DRIVER_VERIFY_H

#include "kiln/Driver/Model.h"

namespace kiln {

struct VerifyOptions {
  /// Imports the model afresh, since compiling uses one up.
  function_ref<Expected<std::unique_ptr<Model>>()> load;
  const Target &target;
  /// What `--precision` lowers f32 to.
  DType precision;
  int threads, steps;
};

/// Calls the first entry `steps` times, and gives the outputs of the ordinary
/// compiled code. It fails if that and the interpreter disagree, and names the
/// first node that does. Otherwise it writes a line to `log`.
Expected<SmallVector<Tensor, 0>> verify(const VerifyOptions &options,
                                        const Arguments &arguments,
                                        raw_ostream &log);

} // namespace kiln

#endif // KILN_DRIVER_VERIFY_H
