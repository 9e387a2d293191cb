//===- Captions.cpp - What the boxes of a drawing say ---------------------===//

#include "Captions.h"

#include "Markup.h"
#include "Sums.h"
#include "Tracer.h"
#include "kiln/Inspect/Amounts.h"

using namespace kiln;
using namespace kiln::inspect;

static void addFlops(Dim flops, SmallVectorImpl<std::string> &lines) {
  constexpr size_t kLongest = 56;
  if (std::string text = abbreviate(flops);
      flops != 0 && text.size() <= kLongest)
    lines.push_back(text + " FLOPs");
}

/// The compiler numbers the constants that it computes.
std::string inspect::describeWeight(const Dataflow::Weight &weight) {
  StringRef name = weight.tensor.name;
  return (name.contains('#') ? "constant" : shorten(name, 30)) + " " +
         toString(weight.tensor.shape);
}

SmallVector<std::string> inspect::describeVertex(const Vertex &vertex) {
  constexpr size_t kMostWeights = 2;
  SmallVector<std::string> lines;
  size_t count = vertex.weights.size();
  for (const Dataflow::Weight &weight :
       ArrayRef(vertex.weights).take_front(count > kMostWeights ? 1 : count))
    lines.push_back(describeWeight(weight));
  if (count > kMostWeights)
    lines.back() += ", " + std::to_string(count - 1) + " more";
  if (!vertex.writes.empty())
    lines.push_back("writes " +
                    (vertex.writes.size() == 1
                         ? vertex.writes.front()
                         : countOf(std::ssize(vertex.writes), "variable")));
  if (vertex.kind == Kind::Contraction)
    addFlops(vertex.flops, lines);
  return lines;
}

SmallVector<std::string> inspect::describeGroup(const Dataflow &flow,
                                                ArrayRef<size_t> group) {
  constexpr size_t kMostOps = 4;
  Counts counts;
  SmallVector<Dim> flops;
  llvm::StringMap<Dim> weights;
  for (size_t index : group) {
    const Vertex &vertex = flow.vertices[index];
    // A kernel is counted by its main op.
    auto *main = llvm::max_element(vertex.ops, [](StringRef a, StringRef b) {
      return classify(a) < classify(b);
    });
    ++counts[main != vertex.ops.end()
                 ? StringRef(*main).split(' ').first.str()
                 : StringRef(vertex.kernel).rsplit('_').first.str()];
    flops.push_back(vertex.flops);
    for (const Dataflow::Weight &weight : vertex.weights)
      weights[weight.tensor.name] = product(weight.tensor.shape);
  }
  Dim elements = 0;
  for (Dim count : llvm::make_second_range(weights))
    elements = elements + count;
  SmallVector<std::string> lines = {describeCounts(counts, kMostOps)};
  if (elements != 0)
    lines.push_back(abbreviate(elements) + " weights");
  addFlops(addUp(flops), lines);
  if (lines.size() == 3 && lines[1].size() + lines[2].size() < 44)
    lines[1] += ", " + lines.pop_back_val();
  return lines;
}
