//===- Timings.cpp - Puts a profile's times on a graph --------------------===//

#include "kiln/Inspect/Timings.h"

#include "kiln/Support/InputFile.h"
#include "kiln/Support/Nesting.h"
#include "kiln/Support/Text.h"

#include "llvm/Support/JSON.h"

#include <cmath>

using namespace kiln;
using namespace kiln::inspect;
namespace json = llvm::json;

Expected<std::vector<Timing>> inspect::readTrace(StringRef path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  json::Value trace = llvm::expectedToOptional(parseJSON((*file)->getBuffer()))
                          .value_or(nullptr);
  const json::Array none,
      *events = trace.getAsObject()
                    ? trace.getAsObject()->getArray("traceEvents")
                    : nullptr;

  std::vector<Timing> timings;
  std::map<std::array<StringRef, 3>, size_t> rows;
  for (const json::Value &value : events ? *events : none) {
    const json::Object *event = value.getAsObject();
    const json::Object *details = event ? event->getObject("args") : nullptr;
    if (!details || !details->getString("nodes"))
      continue;
    StringRef kernel = event->getString("name").value_or("");
    StringRef nodes = *details->getString("nodes");
    auto [row, isNew] = rows.try_emplace(
        {kernel, nodes, details->getString("shape").value_or("")},
        timings.size());
    if (isNew)
      timings.push_back({kernel.str(), nodes.str()});
    if (double time = event->getNumber("dur").value_or(0);
        time > 0 && std::isfinite(time))
      timings[row->second].seconds += time / 1e6;
  }
  if (timings.empty())
    return makeError(quote(path) + " is not a trace of kiln's kernels; make "
                                   "one with `kiln bench MODEL --trace FILE`");
  return timings;
}

namespace {
/// A source node, which may have become several kernels.
struct Share {
  SmallVector<Dataflow::Vertex *> vertices;
  SmallVector<const Timing *> rows;
};
} // namespace

/// The first node of a list that has a vertex. A name may hold commas too.
static Share *findShare(llvm::StringMap<Share> &shares, StringRef nodes) {
  do {
    for (size_t end = nodes.size(); end != StringRef::npos;
         end = nodes.take_front(end).rfind(", "))
      if (auto it = shares.find(nodes.take_front(end)); it != shares.end())
        return &it->second;
    nodes = nodes.split(", ").second;
  } while (!nodes.empty());
  return nullptr;
}

double inspect::applyTimings(Dataflow &flow, ArrayRef<Timing> timings) {
  llvm::StringMap<Share> shares;
  for (Dataflow::Vertex &vertex : flow.vertices)
    if (vertex.kind <= Dataflow::Kind::Contraction)
      shares[escapeUnprintable(vertex.node)].vertices.push_back(&vertex);
  // The copies of a loop, and views that needed a kernel after all, go to the
  // vertex that stands for them.
  for (Dataflow::Vertex &vertex : flow.vertices)
    for (StringRef node :
         llvm::concat<const std::string>(ArrayRef(vertex.node), vertex.merged))
      if (!node.empty())
        shares.try_emplace(escapeUnprintable(node), Share{{&vertex}, {}});

  double unplaced = 0;
  for (const Timing &timing : timings) {
    if (Share *share = findShare(shares, timing.nodes))
      share->rows.push_back(&timing);
    else
      unplaced += timing.seconds;
  }
  for (Share &share : llvm::make_second_range(shares))
    for (auto [index, row] : llvm::enumerate(share.rows)) {
      auto owners = llvm::filter_to_vector(share.vertices, [&](auto *vertex) {
        return vertex->kernel == row->kernel;
      });
      if (share.rows.size() == share.vertices.size())
        owners = {share.vertices[index]};
      else if (owners.empty())
        owners.assign(share.vertices);
      for (Dataflow::Vertex *owner : owners)
        owner->seconds += row->seconds / double(owners.size());
    }
  return unplaced;
}
