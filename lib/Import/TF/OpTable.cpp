//===- OpTable.cpp - The ops that kiln imports ----------------------------===//

#include "OpTable.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::tf;

namespace kiln::tf {
#define TF_OP_AS(Name, Importer, ...) TF_IMPORTER(Importer);
#include "Ops.def"
} // namespace kiln::tf

static constexpr OpInfo kOps[] = {
#define TF_OP_AS(Name, Importer, precision, outputs, defaults, note)           \
  {#Name, import##Importer, OpInfo::precision, outputs, defaults, note},
#include "Ops.def"
};

std::optional<StringRef> OpInfo::findDefault(StringRef attribute) const {
  for (StringRef entry : llvm::split(defaults, ' '))
    if (auto [key, value] = entry.split('='); key == attribute)
      return value;
  return std::nullopt;
}

ArrayRef<OpInfo> tf::getOps() { return kOps; }

const OpInfo *tf::findOp(StringRef name) {
  static const llvm::StringMap<const OpInfo *> byName = [] {
    llvm::StringMap<const OpInfo *> map;
    for (const OpInfo &op : kOps)
      map[op.name] = &op;
    return map;
  }();
  return byName.lookup(name);
}
