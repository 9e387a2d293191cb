//===- OpTable.cpp - The ops that kiln imports ----------------------------===//

#include "OpTable.h"

#include "kiln/Import/TF/Import.h"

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

const OpInfo *tf::findOp(StringRef name) {
  static const llvm::StringMap<const OpInfo *> byName = [] {
    llvm::StringMap<const OpInfo *> map;
    for (const OpInfo &op : kOps)
      map[op.name] = &op;
    return map;
  }();
  return byName.lookup(name);
}

void kiln::printSupportedTFOps(raw_ostream &os) {
  os << "# Supported TensorFlow ops\n\n"
        "`kiln ops --tensorflow` prints this page, from "
        "`lib/Import/TF/Ops.def`.\n\n"
        "kiln imports the "
     << std::size(kOps)
     << R"( ops below, and functions made of them. A model that needs
any other op is refused with a list of all such nodes. Nodes that the outputs do not
need are ignored, inside functions too, and so are attributes that kiln does not know.

- Element types are bool, signed and unsigned integers of 8 to 64 bits, the quantized
  integers, float16, bfloat16, float32 and float64. There are no string or complex
  tensors, and sparse and ragged ones only as their dense parts.
- An operand that decides a shape may be any tensor of a fixed length. Unless it follows
  from constants and shapes, the sizes [depend on data](data-sizes.md).
- A *constant* operand may depend neither on open dimensions nor on an input's value,
  unless `--const` fixes that.
- A node that only a control edge reaches runs if it changes a variable or makes a
  check. `tf.print` and summaries do not run.
- A read and a write of one variable that no edge orders happen in that order. A
  variable that is fetched has the value that the call leaves it with.
- An open size does not broadcast when it turns out to be 1. The call fails, and the
  message says which `--dim` to give.
- An index out of range and an integer division by zero fail the call.

| Op | Notes |
|---|---|
)";
  auto sorted = llvm::to_vector<0>(kOps);
  llvm::sort(sorted,
             [](const OpInfo &a, const OpInfo &b) { return a.name < b.name; });
  for (const OpInfo &op : sorted)
    os << "| " << op.name << " | " << op.note << " |\n";
}
