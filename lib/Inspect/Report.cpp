//===- Report.cpp - The description that kiln show prints -----------------===//

#include "kiln/Inspect/Report.h"

#include "kiln/Inspect/Amounts.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

using namespace kiln;
using namespace kiln::inspect;

static constexpr size_t kLabelWidth = 13, kLineWidth = 80;

/// Everything goes through here, so no name can break a line. A long list is
/// wrapped after its commas.
static void printRow(raw_ostream &os, StringRef label, StringRef text,
                     bool isList = false) {
  if (text.empty())
    return;
  os << llvm::left_justify(label.empty() ? "" : (label + ":").str(),
                           kLabelWidth);
  std::string escaped = escapeUnprintable(text);
  StringRef rest = escaped;
  while (isList && kLabelWidth + rest.size() > kLineWidth) {
    size_t comma = rest.take_front(kLineWidth - kLabelWidth + 1).rfind(", ");
    if (comma == StringRef::npos)
      break;
    (os << rest.take_front(comma) << ",\n").indent(kLabelWidth);
    rest = rest.drop_front(comma + 2);
  }
  os << rest << '\n';
}

static void printPorts(raw_ostream &os, StringRef label,
                       ArrayRef<Outline::Port> ports) {
  if (ports.empty())
    printRow(os, label, "none");
  for (const Outline::Port &port : ports)
    printRow(os, std::exchange(label, ""), port.name + "  " + port.type);
}

static SmallVector<Outline::Port, 0> getPorts(ArrayRef<TensorSpec> tensors) {
  return llvm::map_to_vector<0>(tensors, [](const TensorSpec &tensor) {
    return Outline::Port{tensor.name, describeType(tensor.type, tensor.shape)};
  });
}

static void printVariables(raw_ostream &os, const Report &report) {
  SmallVector<Outline::Port, 0> ports = getPorts(report.variables);
  llvm::StringSet<> names;
  for (const Outline::Port &port : ports)
    names.insert(port.name);
  for (const Outline::Port &port : report.outline.variables)
    if (!names.contains(port.name))
      ports.push_back(
          {port.name,
           port.type + (report.entries.empty() ? "" : ", as a constant")});
  double bytes = 0;
  for (const TensorSpec &variable : report.internalVariables)
    bytes += double(product(variable.shape).getConstantTerm() *
                    getByteSize(variable.type));
  if (!report.internalVariables.empty())
    ports.push_back(
        {countOf(std::ssize(report.internalVariables), "internal variable"),
         describeBytes(bytes)});
  printPorts(os, "variables", ports);
}

static void printNodes(raw_ostream &os, const Outline &outline) {
  Counts counts;
  int64_t total = 0;
  for (const Outline::Node &node : outline.nodes)
    if (node.role == Outline::Node::Op ||
        node.role == Outline::Node::Constant) {
      ++counts[node.op];
      ++total;
    }
  if (total > 0)
    printRow(os, "nodes", std::to_string(total) + ": " + describeCounts(counts),
             /*isList=*/true);
}

static void printUnsupported(raw_ostream &os, const Report &report) {
  const Outline &outline = report.outline;
  StringRef label = "unsupported";
  auto print = [&](const std::string &text) {
    printRow(os, std::exchange(label, ""), text);
  };
  for (const auto &[what, nodes] : outline.unsupported)
    print(nodes.empty()
              ? what
              : what + (nodes.size() == 1 ? ", at node " : ", at nodes ") +
                    quoteAll(nodes));
  if (outline.untried > 0)
    print("(" + countOf(outline.untried, "node") +
          " after these could not be tried, for want of declared types)");
  if (!label.empty())
    print(report.problem.empty() ? "nothing" : "no op");
  else if (!report.entries.empty())
    print("(no entry above needs these)");
  label = "refused";
  for (StringRef line : llvm::split(report.problem, '\n'))
    print(line.str());
}

void Report::print(raw_ostream &os) const {
  printRow(os, "model", path);
  printRow(os, "format", outline.format);
  for (const auto &[label, text] : notes)
    printRow(os, label, text, /*isList=*/true);
  printNodes(os, outline);
  printRow(os, "parameters",
           !figures.parameters.empty() || outline.functions.empty()
               ? figures.parameters
               : std::to_string(outline.parameters));
  printVariables(os, *this);
  if (!outline.candidates.empty()) {
    printRow(os, "candidates",
             "the graph names no outputs; choose among these with --output or "
             "--run");
    for (const std::string &name : outline.candidates)
      printRow(os, "", name);
  }

  for (const Outline::Function &function : outline.functions) {
    if (function.key.empty() && !entries.empty())
      continue;
    os << '\n';
    printRow(os, "signature", function.key);
    printPorts(os, "inputs", function.inputs);
    printPorts(os, "outputs", function.outputs);
  }
  for (const Signature &entry : entries) {
    os << '\n';
    printRow(os, "entry",
             entry.name + (outline.chosen.empty()
                               ? ""
                               : ", from " + quote(outline.chosen)));
    printRow(os, "dimensions", llvm::join(entry.dims, ", "));
    printPorts(os, "inputs", getPorts(entry.inputs));
    printPorts(os, "outputs", getPorts(entry.outputs));
    if (!figures.entries.contains(entry.name))
      continue;
    const Figures::Entry &own = figures.entries.at(entry.name);
    printRow(os, "ops", own.ops, /*isList=*/true);
    printRow(os, "FLOPs", own.flops);
    printRow(os, "kernels", own.kernels);
    printRow(os, "workspace", own.workspace);
  }
  os << '\n';
  printUnsupported(os, *this);
}
