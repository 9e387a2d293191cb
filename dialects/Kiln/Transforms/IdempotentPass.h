//===- IdempotentPass.h - A pass that need not run twice ------------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_IDEMPOTENTPASS_H
#define KILN_DIALECTS_KILN_TRANSFORMS_IDEMPOTENTPASS_H

#include "mlir/Pass/Pass.h"

namespace kiln {

/// A pass that is skipped if nothing has changed since it last ran. The
/// pipeline cleans up many times over, and most of those runs find nothing.
template <typename Base>
class IdempotentPass : public Base {
protected:
  /// Returns whether the module has changed.
  virtual bool rewrite() = 0;

private:
  /// The pass manager drops this analysis when another pass changes anything.
  struct HasRun {
    MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(HasRun)
    explicit HasRun(mlir::Operation *) {}
  };

  void runOnOperation() final {
    if (this->template getCachedAnalysis<HasRun>() || !rewrite())
      this->markAllAnalysesPreserved();
    this->template getAnalysis<HasRun>();
    this->template markAnalysesPreserved<HasRun>();
  }
};

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_IDEMPOTENTPASS_H
