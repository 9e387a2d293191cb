//===- Reproducer.h - What a crash leaves to reproduce it by --------------===//
//
// A reproducer is a file of IR in MLIR's format for those, which `kiln-opt
// --run-reproducer` replays. Its comments have the command line, the version
// and the stack. MLIR's own generator is not used, since it takes a user's
// error for a crash, drops the locations that hold devices, and sees only
// passes.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DRIVER_REPRODUCER_H
#define KILN_DRIVER_REPRODUCER_H

#include "kiln/Support/LLVM.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace kiln {

/// Makes this process write a reproducer when it crashes, and takes over the
/// signals that say so. Only a program may call this, not a library.
void enableReproducers(StringRef version, ArrayRef<StringRef> commandLine);

/// Writes a reproducer of the fault `what`, and gives the error message, which
/// says where that is.
std::string reportBug(StringRef what);

/// While one lives, a reproducer has the input and pipeline of the last
/// `runPasses` within it. It must not outlive their context.
class ReproducerScope {
public:
  ReproducerScope();
  ReproducerScope(const ReproducerScope &) = delete;
  ReproducerScope &operator=(const ReproducerScope &) = delete;
  ~ReproducerScope();
};

/// Runs `passes`. A failure that is not the user's gives `reportBug`'s message.
LogicalResult runPasses(mlir::PassManager &passes, mlir::ModuleOp module);

} // namespace kiln

#endif // KILN_DRIVER_REPRODUCER_H
