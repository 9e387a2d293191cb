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

/// The first node of a list that has a vertex. A name may hold commas too, but
/// has at most `longest` bytes.
static Share *findShare(llvm::StringMap<Share> &shares, size_t longest,
                        StringRef nodes) {
  do {
    size_t last = nodes.size() <= longest
                      ? nodes.size()
                      : nodes.take_front(longest + 2).rfind(", ");
    for (size_t end = last; end != StringRef::npos;
         end = nodes.take_front(end).rfind(", "))
      if (auto it = shares.find(nodes.take_front(end)); it != shares.end())
        return &it->second;
    nodes = nodes.split(", ").second;
  } while (!nodes.empty());
  return nullptr;
}

/// Rows and vertices pair up if there are as many of each. Otherwise a row's
/// time is spread over the vertices of its kernel, or else over all.
static void shareOut(const Share &share) {
  if (share.rows.size() == share.vertices.size()) {
    for (auto [row, vertex] : llvm::zip_equal(share.rows, share.vertices))
      vertex->seconds += row->seconds;
    return;
  }
  llvm::StringMap<double> counts, seconds;
  for (const Dataflow::Vertex *vertex : share.vertices)
    ++counts[vertex->kernel];
  double common = 0;
  for (const Timing *row : share.rows)
    (counts.contains(row->kernel) ? seconds[row->kernel] : common) +=
        row->seconds;
  for (Dataflow::Vertex *vertex : share.vertices)
    vertex->seconds +=
        seconds.lookup(vertex->kernel) / counts.at(vertex->kernel) +
        common / double(share.vertices.size());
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

  size_t longest = 0;
  for (StringRef node : shares.keys())
    longest = std::max(longest, node.size());
  double unplaced = 0;
  for (const Timing &timing : timings) {
    if (Share *share = findShare(shares, longest, timing.nodes))
      share->rows.push_back(&timing);
    else
      unplaced += timing.seconds;
  }
  for (const Share &share : llvm::make_second_range(shares))
    shareOut(share);
  return unplaced;
}
