//===- InsertAgreements.cpp - Makes a call fail on all ranks or none ------===//

#include "Kiln/IR/Constants.h"
#include "Sched/IR/Exchange.h"
#include "Sched/Transforms/Passes.h"

#include "llvm/Support/xxhash.h"

namespace kiln::sched {
#define GEN_PASS_DEF_INSERTAGREEMENTS
#include "Sched/Transforms/Passes.h.inc"
} // namespace kiln::sched

using namespace kiln;
using namespace kiln::sched;
using mlir::func::FuncOp;

/// A digest of the programs, kernels and constants, which is never 0.
static int64_t takeFingerprint(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os, mlir::OpPrintingFlags().assumeVerified());
  module.walk([&](sched::ConstantOp op) {
    if (const Tensor *value = getWeights(op.getContext()).find(op.getKey()))
      os << llvm::xxh3_64bits(
          StringRef(value->getBytes().data(), value->getBytes().size()));
  });
  return static_cast<int64_t>(llvm::xxh3_64bits(text) >> 1 | 1);
}

/// The op of the entry's own block after which nothing can fail, if the entry
/// has an exchange.
static Operation *findLastFailure(FuncOp entry) {
  SmallVector<StringRef> openDimensions = getOpenDimensions(entry);
  Operation *last = nullptr;
  bool exchanges = false;
  entry.walk([&](Operation *op) {
    exchanges |= isa<ExchangeStartOp>(op);
    if (mayFail(op, openDimensions))
      last = op;
  });
  return exchanges ? entry.front().findAncestorOpInBlock(*last) : nullptr;
}

namespace {
struct InsertAgreements : sched::impl::InsertAgreementsBase<InsertAgreements> {
  void runOnOperation() override {
    int64_t fingerprint = 0;
    for (FuncOp entry : getOperation().getOps<FuncOp>()) {
      Operation *last = entry.isPublic() ? findLastFailure(entry) : nullptr;
      if (!last)
        continue;
      if (fingerprint == 0)
        fingerprint = takeFingerprint(getOperation());
      OpBuilder builder(last->getNextNode());
      ExchangeAgreeOp::create(builder, last->getLoc(), fingerprint);
    }
  }
};
} // namespace
