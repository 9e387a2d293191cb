//===- OpTable.cpp - The ops that kiln imports ----------------------------===//

#include "OpTable.h"

#include "MicrosoftOps.h"
#include "kiln/Import/ONNX/Import.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::onnx;

static constexpr int64_t kAny = INT64_MAX;

static constexpr OpInfo kOps[] = {
#define ONNX_OP(Name, maxInputs, precision, attributes, note)                  \
  {#Name, import##Name, maxInputs, OpInfo::precision, attributes, note},
#include "Ops.def"
};

static constexpr OpInfo kMicrosoftOps[] = {
#define MICROSOFT_OP(Name, maxInputs, precision, attributes, note)             \
  {#Name, microsoft::import##Name, maxInputs, OpInfo::precision, attributes,   \
   note},
#include "MicrosoftOps.def"
};

bool OpInfo::knowsAttribute(StringRef attribute) const {
  return llvm::is_contained(llvm::split(attributes, ' '), attribute);
}

const OpInfo *onnx::findOp(StringRef name, StringRef domain) {
  ArrayRef<OpInfo> ops;
  if (isStandardDomain(domain))
    ops = kOps;
  else if (domain == microsoft::kDomain)
    ops = kMicrosoftOps;
  const OpInfo *it =
      llvm::find_if(ops, [&](const OpInfo &op) { return op.name == name; });
  return it == ops.end() ? nullptr : it;
}

static void printTable(raw_ostream &os, ArrayRef<OpInfo> ops) {
  os << "\n| Op | Attributes | Notes |\n|---|---|---|\n";
  auto sorted = llvm::to_vector<0>(ops);
  llvm::sort(sorted,
             [](const OpInfo &a, const OpInfo &b) { return a.name < b.name; });
  for (const OpInfo &op : sorted)
    os << "| " << op.name << " | "
       << llvm::join(llvm::split(op.attributes, ' '), ", ") << " | " << op.note
       << " |\n";
}

void kiln::printSupportedONNXOps(raw_ostream &os) {
  os << "# Supported ONNX ops\n\n"
        "`kiln ops` prints this page, from `lib/Import/ONNX/Ops.def`.\n\n"
        "kiln imports the "
     << std::size(kOps) << " ops below from opsets " << kOldestOpset << " to "
     << kNewestOpset << R"(, and model-local functions made of them.
A model that needs any other op, or an attribute that is not listed, is refused
with a list of all such nodes. Nodes that the outputs do not need are ignored.

- An older opset is read too, but for the few ops whose meaning has since changed.
- Element types are bool, signed and unsigned integers of 8 to 64 bits, float16,
  bfloat16, float32 and float64.
- An operand that decides a shape may be any tensor of a fixed length. Unless it
  follows from constants and shapes, the sizes [depend on data](data-sizes.md).
- A *constant* operand may depend neither on open dimensions nor on an input's
  value, unless `--const` fixes that.
- A branch that is not taken, or a loop with no trips, cannot fail. Where sizes
  or indices in one are bound to be wrong, the call fails only if it gets there.
- Sizes that a model converts to float32 are taken to be below 2^24.
- An open size does not broadcast when it turns out to be 1. The call fails, and
  the message says which `--dim` to give.
- An index out of range and an integer division by zero fail the call.
)";
  printTable(os, kOps);
  os << R"(
## The com.microsoft domain

ONNX Runtime's optimizers and quantizers write these ops. They are listed in
`lib/Import/ONNX/MicrosoftOps.def`.
)";
  printTable(os, kMicrosoftOps);
}
