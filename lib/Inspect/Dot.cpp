//===- Dot.cpp - Writes a graph in the DOT language -----------------------===//

#include "Captions.h"
#include "Folding.h"
#include "Markup.h"
#include "Tracer.h"

#include "kiln/Inspect/Amounts.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <set>

using namespace kiln;
using namespace kiln::inspect;

//===----------------------------------------------------------------------===//
// Colours
//===----------------------------------------------------------------------===//

static constexpr std::pair<StringRef, StringRef> kKinds[] = {
    {"moves data", "#ececec"}, {"elementwise", "#fff3c9"},
    {"reduces", "#d5efd0"},    {"matmul, convolution", "#cfe3fa"},
    {"input", "#ffffff"},      {"output", "#ffffff"},
    {"control", "#e6d9f5"},    {"transfer", "#ffc88a"},
    {"unsupported", "#ff9c9c"}};

static StringRef getColor(Kind kind) { return kKinds[int(kind)].second; }

static StringRef getColor(Device device) {
  static constexpr StringRef kGPUs[] = {"#bfe8b0", "#b5e6e3", "#e5e8a3"};
  return device == kHost ? "#cfe3fa" : kGPUs[device % std::ssize(kGPUs)];
}

/// From white through yellow to red.
static std::string getHeat(double fraction) {
  auto channel = [&](double start, double drop) {
    return int(255 -
               drop * std::clamp((fraction - start) / (1 - start), 0., 1.));
  };
  return llvm::formatv("#ff{0:x-2}{1:x-2}", channel(0.15, 150),
                       int(255 - 175 * std::sqrt(fraction)))
      .str();
}

namespace {
/// A vertex, or a closed group.
struct Box {
  std::string name;
  ArrayRef<size_t> vertices;
  bool isGroup, isInFocus;
  /// For one outside the focus, whether an edge joins it to one inside.
  bool isNeighbour = false;
  double seconds = 0;
};

/// An open group.
struct Frame {
  std::string name;
  size_t group = 0;
  SmallVector<size_t, 0> boxes;
  std::vector<Frame> frames;
};

class DotWriter {
public:
  DotWriter(const Dataflow &flow, const Folding &folding,
            const DrawingOptions &options, raw_ostream &os)
      : flow(flow), folding(folding), options(options), os(os),
        boxOf(flow.vertices.size()) {}

  void write();

private:
  void addBox(Box box, Frame &frame);
  void addGroup(size_t group, std::string prefix, Frame &frame);

  std::string describeTime(double seconds) const;
  std::string getFill(const Box &box) const;
  void writeBox(size_t index);
  void writeFrame(const Frame &frame, int level);
  std::string getEdges();
  std::string getLegend() const;

  const Dataflow &flow;
  const Folding &folding;
  const DrawingOptions &options;
  raw_ostream &os;
  std::vector<Box> boxes;
  std::vector<size_t> boxOf;
  double totalSeconds = 0, mostSeconds = 0;
  std::set<Device> devices;
  bool hasGPU = false;
};
} // namespace

//===----------------------------------------------------------------------===//
// Boxes
//===----------------------------------------------------------------------===//

void DotWriter::addBox(Box box, Frame &frame) {
  for (size_t index : box.vertices) {
    boxOf[index] = boxes.size();
    box.seconds += flow.vertices[index].seconds;
  }
  totalSeconds += box.seconds;
  if (box.isInFocus)
    mostSeconds = std::max(mostSeconds, box.seconds);
  frame.boxes.push_back(boxes.size());
  boxes.push_back(std::move(box));
}

void DotWriter::addGroup(size_t group, std::string prefix, Frame &frame) {
  const Folding::Part &part = folding[group];
  prefix += flow.groups[group].name;
  if (part.state == Folding::Closed)
    return addBox({prefix, part.all, /*isGroup=*/true, part.isInFocus}, frame);
  Frame &inner = part.state == Folding::Open
                     ? frame.frames.emplace_back(Frame{prefix, group, {}, {}})
                     : frame;
  prefix = part.state == Folding::Merged ? prefix + "/" : "";
  for (const size_t &index : part.vertices)
    addBox({prefix + flow.vertices[index].name, index, /*isGroup=*/false,
            part.isInFocus},
           inner);
  for (size_t child : part.groups)
    addGroup(child, prefix, inner);
}

std::string DotWriter::describeTime(double seconds) const {
  std::string text = llvm::formatv("{0:f1}%", 100 * seconds / totalSeconds);
  if (options.isTimePerCall)
    text += seconds < 1e-3 ? ", " + abbreviate(seconds * 1e6) + " µs"
            : seconds < 1  ? ", " + abbreviate(seconds * 1e3) + " ms"
                           : ", " + abbreviate(seconds) + " s";
  return text;
}

std::string DotWriter::getFill(const Box &box) const {
  std::set<StringRef> colors;
  Kind kind = Kind::Movement;
  for (size_t index : box.vertices) {
    const Vertex &vertex = flow.vertices[index];
    if (!box.isGroup || vertex.kind != Kind::Control)
      kind = std::max(kind, vertex.kind);
    if (vertex.device)
      colors.insert(getColor(*vertex.device));
  }
  if (!box.isInFocus)
    return "#ffffff";
  if (kind == Kind::Unsupported || (kind > Kind::Contraction && !box.isGroup))
    return getColor(kind).str();
  if (mostSeconds > 0)
    return getHeat(box.seconds / mostSeconds);
  // Two colours make a gradient.
  if (hasGPU)
    return colors.empty() ? getColor(kHost).str()
           : colors.size() == 1
               ? colors.begin()->str()
               : (*colors.begin() + ":" + *colors.rbegin()).str();
  return getColor(kind).str();
}

void DotWriter::writeBox(size_t index) {
  const Box &box = boxes[index];
  if (!box.isInFocus && !box.isNeighbour)
    return;
  const Vertex &first = flow.vertices[box.vertices.front()];
  std::string title = box.name;
  SmallVector<std::string> details, tips;
  std::set<std::string> places;
  for (size_t member : box.vertices) {
    const Vertex &vertex = flow.vertices[member];
    tips.push_back(vertex.node.empty() ? vertex.name : vertex.node);
    if (vertex.device)
      places.insert(getDeviceName(*vertex.device));
  }
  if (box.isGroup) {
    details = describeGroup(flow, box.vertices);
  } else {
    details = describeVertex(first);
    llvm::append_range(tips, first.merged);
    llvm::append_range(tips, llvm::map_range(first.weights, describeWeight));
    if (!first.kernel.empty() && !first.ops.empty())
      details.insert(details.begin(), "kernel " + first.kernel);
    if (first.kind != Kind::Transfer &&
        (!first.ops.empty() || !first.kernel.empty())) {
      title = first.ops.empty() ? first.kernel : llvm::join(first.ops, " + ");
      std::string subtitle = first.kind == Kind::Control ? "" : box.name;
      // A loss or an optimizer is better known by its name than by its ops.
      constexpr size_t kMostOps = 3;
      if (first.ops.size() > kMostOps && !first.device && !subtitle.empty())
        std::swap(title, subtitle);
      if (!subtitle.empty() && subtitle != title)
        details.insert(details.begin(), subtitle);
      if (first.isBackward)
        title.insert(0, "∇ ");
    }
  }
  if (!box.isInFocus)
    details.truncate(box.isGroup || title == box.name
                         ? 0
                         : std::min<size_t>(1, details.size()));
  else if (hasGPU && !places.empty())
    details.push_back("on " + llvm::join(places, " and "));

  bool isPort =
      !box.isGroup && (first.kind == Kind::Input || first.kind == Kind::Output);
  os << "n" << index
     << R"( [label=<<table border="0" cellspacing="0" cellpadding="1">)"
     << toRow(title.empty() ? "?" : title, /*isBold=*/true);
  for (const std::string &line : details)
    os << toRow(line, /*isBold=*/false);
  if (box.seconds > 0)
    os << toRow(describeTime(box.seconds), /*isBold=*/true);
  os << "</table>>, tooltip=" << toTooltip(tips) << ", fillcolor=\""
     << getFill(box) << '"';
  if (!box.isInFocus)
    os << R"(, style="dashed,rounded", fontcolor="#666666")";
  else if (box.isGroup)
    os << ", shape=folder, style=filled, margin=\"0.15,0.07\"";
  else if (isPort)
    os << ", shape=ellipse, style=filled, margin=\"0.04,0.03\"";
  else if (first.kind == Kind::Control || first.kind == Kind::Transfer)
    os << ", shape=hexagon, style=filled, margin=\"0.02,0.02\"";
  os << "];\n";
}

void DotWriter::writeFrame(const Frame &frame, int level) {
  for (size_t index : frame.boxes)
    writeBox(index);
  for (const Frame &inner : frame.frames) {
    double seconds = 0;
    for (size_t index : folding[inner.group].all)
      seconds += flow.vertices[index].seconds;
    bool isControl = flow.groups[inner.group].isControl;
    os << "subgraph cluster" << inner.group << " {\nlabel=<<b>"
       << toMarkup(inner.name, 64) << "</b>"
       << (seconds > 0 ? "  " + describeTime(seconds) : "")
       << ">; tooltip=" << toTooltip(flow.getPath(inner.group))
       << "; labeljust=l; fontsize=11; "
       << (isControl ? R"(style="rounded,dashed,filled"; color="#8a63b8")"
                     : R"(style="rounded,filled"; color="#b0b7c0")")
       << "; fillcolor=\"" << (level % 2 ? "#ffffff" : "#f6f7f9") << "\";\n";
    writeFrame(inner, level + 1);
    os << "}\n";
  }
}

//===----------------------------------------------------------------------===//
// Edges, and the whole
//===----------------------------------------------------------------------===//

/// Also finds the neighbours of the focus.
std::string DotWriter::getEdges() {
  struct Bundle {
    std::set<std::string> types;
    /// Whether it takes activations to the backward pass.
    bool isSaved = true;
  };
  llvm::MapVector<std::tuple<size_t, size_t, int>, Bundle> bundles;
  for (auto [index, vertex] : llvm::enumerate(flow.vertices))
    for (const Edge &edge : vertex.inputs) {
      size_t from = boxOf[edge.source], to = boxOf[index];
      if ((from == to && boxes[to].isGroup) ||
          !(boxes[from].isInFocus || boxes[to].isInFocus))
        continue;
      boxes[from].isNeighbour = boxes[to].isNeighbour = true;
      Bundle &bundle = bundles[{from, to, edge.role}];
      bundle.isSaved &=
          vertex.isBackward && !flow.vertices[edge.source].isBackward;
      if (const auto &tensor = edge.tensor)
        bundle.types.insert(tensor->type == DType::F32
                                ? toString(tensor->shape)
                                : describeType(tensor->type, tensor->shape));
    }

  std::string text;
  llvm::raw_string_ostream out(text);
  // A type is stated once for each box, and not if it is that of an input.
  std::set<std::pair<size_t, std::string>> labelled;
  for (const auto &[key, bundle] : bundles)
    if (auto [from, to, role] = key; role == Edge::Data && !bundle.isSaved &&
                                     bundle.types.size() == 1 &&
                                     !boxes[to].isGroup && boxes[to].isInFocus)
      labelled.emplace(to, *bundle.types.begin());
  for (const auto &[key, bundle] : bundles) {
    auto [from, to, role] = key;
    if (role == Edge::Back)
      out << 'n' << to << " -> n" << from
          << R"( [dir=back, style=dashed, color="#8a63b8", weight=0)";
    else
      out << 'n' << from << " -> n" << to << " [";
    if (role == Edge::Order)
      out << R"(style=dotted, color="#8a63b8")";
    else if (role == Edge::Data && bundle.isSaved)
      out << R"(color="#c4c4c4", weight=0)";
    else if (role == Edge::Data && bundle.types.size() == 1 &&
             labelled.emplace(from, *bundle.types.begin()).second)
      out << "label=< " << toMarkup(*bundle.types.begin(), 56) << ">";
    out << "];\n";
  }
  return text;
}

std::string DotWriter::getLegend() const {
  std::string cells;
  auto add = [&](StringRef text, StringRef color) {
    cells += llvm::formatv(
        R"(<td bgcolor="{0}"><font point-size="9">{1}</font></td>)", color,
        text);
  };
  std::set<Kind> kinds;
  for (const Vertex &vertex : flow.vertices)
    kinds.insert(vertex.kind);
  if (mostSeconds > 0)
    for (double fraction : {0.1, 0.5, 1.0})
      add(llvm::formatv("{0:f1}%{1}",
                        100 * fraction * mostSeconds / totalSeconds,
                        fraction == 1 ? " of the time" : "")
              .str(),
          getHeat(fraction));
  else if (hasGPU)
    for (Device device : devices)
      add(getDeviceName(device), getColor(device));
  for (Kind kind : kinds)
    if (kind >= Kind::Transfer ||
        (kind <= Kind::Contraction && mostSeconds == 0 && !hasGPU))
      add(kKinds[int(kind)].first, getColor(kind));
  return cells.empty() ? ""
                       : R"(<tr><td><table border="0" cellpadding="3"><tr>)" +
                             cells + "</tr></table></td></tr>";
}

void DotWriter::write() {
  for (const Vertex &vertex : flow.vertices)
    if (vertex.device)
      devices.insert(*vertex.device);
  hasGPU = !devices.empty() && *devices.rbegin() != kHost;
  Frame root;
  addGroup(0, "", root);
  std::string edges = getEdges();

  os << "digraph model {\ngraph [fontname=Helvetica, labelloc=t, ranksep=0.22, "
        "nodesep=0.3, pad=0.15, newrank=true, tooltip=\" \"";
  // Graphviz would take minutes to perfect a large layout.
  constexpr size_t kLarge = 300;
  if (boxes.size() > kLarge)
    os << ", nslimit=1, nslimit1=1, mclimit=0.2, splines=line";
  os << R"(, label=<<table border="0"><tr><td><b>)"
     << toMarkup(options.title, 90) << "</b></td></tr>" << getLegend()
     << "</table>>];\n"
     << R"(node [fontname=Helvetica, fontsize=11, shape=box, style="rounded,filled", color="#69727d", height=0.3, margin="0.1,0.03"];
edge [fontname=Helvetica, fontsize=9, fontcolor="#555555", color="#69727d", arrowsize=0.6];
)";
  writeFrame(root, 0);
  os << edges << "}\n";
}

Expected<std::string> inspect::writeDot(const Dataflow &flow,
                                        const DrawingOptions &options) {
  Expected<Folding> folding = Folding::create(flow, options);
  if (!folding)
    return folding.takeError();
  std::string text;
  llvm::raw_string_ostream os(text);
  DotWriter(flow, *folding, options, os).write();
  return text;
}
