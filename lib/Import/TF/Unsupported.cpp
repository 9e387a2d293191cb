//===- Unsupported.cpp - Says what a plan needs that kiln lacks -----------===//

#include "CustomOps.h"

#include "kiln/Builder/CustomOps.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/DenseSet.h"

using namespace kiln;
using namespace kiln::tf;

static bool worksOnStrings(const Vertex &vertex) {
  for (StringRef word : {"String", "Regex", "Unicode", "Substr", "ReduceJoin",
                         "Parse", "Decode", "Encode", "ReadFile", "WriteFile"})
    if (vertex.op.contains(word))
      return true;
  return llvm::any_of(vertex.source->attr(), [](const auto &entry) {
    return entry.second.type() == proto::DT_STRING;
  });
}

namespace {
struct Finding {
  SmallVector<std::string> nodes;
  bool hasStrings = false;
};

struct Findings {
  void collect(const Plan &plan);

  MLIRContext *context;
  std::map<StringRef, Finding> byOp = {};
  llvm::DenseSet<const Plan *> seen = {};
};
} // namespace

void Findings::collect(const Plan &plan) {
  if (!seen.insert(&plan).second)
    return;
  for (auto [vertex, need] : llvm::zip(plan.getBody().nodes, plan.needs)) {
    if (!need.runs || vertex.role == Role::Argument)
      continue;
    for (const Plan *callee : need.callees)
      collect(*callee);
    if (vertex.info || isCustom(context, vertex))
      continue;
    Finding &finding = byOp[vertex.op];
    finding.nodes.push_back(escapeUnprintable(vertex.name));
    finding.hasStrings |= worksOnStrings(vertex);
  }
}

std::string tf::describeUnsupported(MLIRContext *context, const Plan &plan) {
  constexpr size_t kMaxNodes = 3;
  Findings findings{context};
  findings.collect(plan);
  if (findings.byOp.empty())
    return "";
  std::string text = "the outputs need ops that kiln does not support:";
  std::string advice;
  for (const auto &[op, finding] : findings.byOp) {
    if (advice.empty() && !finding.hasStrings)
      advice = "\n" + adviseDefining(op);
    ArrayRef<std::string> nodes = finding.nodes;
    text += "\n  " + escapeUnprintable(op);
    if (finding.hasStrings)
      text += ", which works on strings, and kiln has no string tensors";
    text += nodes.size() == 1 ? ": node " : ": nodes ";
    text += listNames(nodes.take_front(kMaxNodes));
    if (nodes.size() > kMaxNodes)
      text += ", and " + std::to_string(nodes.size() - kMaxNodes) + " more";
  }
  return text +
         "\nfeed a tensor after them with --input, or fetch one before "
         "them with --output" +
         advice;
}
