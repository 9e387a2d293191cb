//===- Initialization.cpp - Variables that start with no value ------------===//

#include "kiln/Builder/Initialization.h"

#include "Kiln/IR/Constants.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Support/Text.h"
#include "kiln/abi.h"

#include "llvm/ADT/MapVector.h"

using namespace kiln;
using namespace kiln::build;
using mlir::func::FuncOp;

static std::string getFlagName(StringRef variable) {
  return (KILN_ABI_INITIALIZED_PREFIX + variable).str();
}

VariableOp build::declareFlag(mlir::ModuleOp module, StringRef name) {
  return declareInternal(module, getFlagName(name), {},
                         Tensor::scalar(DType::Bool, 0));
}

void build::startInitialized(mlir::ModuleOp module, StringRef name) {
  if (auto flag = module.lookupSymbol<VariableOp>(getFlagName(name)))
    flag.setFillAttr(
        toAttribute(module.getContext(), Tensor::scalar(DType::Bool, 1)));
}

namespace {
struct Flag {
  VariableOp op;
  /// The entries that set it before any read of the variable.
  SmallVector<std::string> initializers = {};
  /// The reads that may find it clear.
  SmallVector<ReadOp> reads = {};
};
} // namespace

/// Fills in `flags`, which are by variable, for one entry.
static void findUses(FuncOp entry, llvm::MapVector<StringRef, Flag> &flags) {
  // Nothing clears a flag, so a write or a check holds for the rest of a block.
  llvm::DenseSet<std::pair<StringRef, mlir::Block *>> settled;
  llvm::DenseSet<StringRef> seen;
  auto isSettled = [&](StringRef name, Operation *op) {
    for (; op != entry; op = op->getParentOp())
      if (settled.contains({name, op->getBlock()}))
        return true;
    return false;
  };
  entry.walk([&](Operation *op) {
    StringRef name;
    if (auto read = dyn_cast<ReadOp>(op); read && !op->use_empty()) {
      name = read.getVariable();
      if (!flags.contains(name) || isSettled(name, op))
        return;
      flags[name].reads.push_back(read);
    } else if (auto write = dyn_cast<WriteOp>(op)) {
      name = write.getVariable();
      if (!name.consume_front(KILN_ABI_INITIALIZED_PREFIX) ||
          !flags.contains(name))
        return;
      if (!seen.contains(name))
        flags[name].initializers.push_back(entry.getName().str());
    } else {
      return;
    }
    seen.insert(name);
    settled.insert({name, op->getBlock()});
  });
}

void build::checkFlags(mlir::ModuleOp module) {
  llvm::MapVector<StringRef, Flag> flags;
  for (VariableOp op : module.getOps<VariableOp>())
    if (StringRef name = op.getName();
        op.getInternal() && name.consume_front(KILN_ABI_INITIALIZED_PREFIX))
      flags[name] = {op};
  for (FuncOp entry : module.getOps<FuncOp>())
    findUses(entry, flags);

  for (auto &[name, flag] : flags) {
    Message message("the variable ", quote(name),
                    " is read before it has a value");
    if (!flag.initializers.empty())
      message = Message(message, "; first call ",
                        flag.initializers.size() == 1 ? "the entry "
                                                      : "one of the entries ",
                        quoteAll(flag.initializers));
    for (ReadOp read : flag.reads) {
      OpBuilder ops(read);
      Value isSet = ReadOp::create(ops, read.getLoc(), flag.op.getType(),
                                   flag.op.getName());
      CheckOp::create(ops, read.getLoc(), isSet, message.getPattern(),
                      ValueRange());
    }
  }
}
