//===- CustomOps.cpp - Ops that the program defines -----------------------===//

#include "Record.h"

#include "kiln/Support/Text.h"

namespace kiln::graph {

using namespace detail;

void Graph::defineOps(const std::string &definitions) const {
  GraphState &graph = unwrap(*this);
  try {
    graph.draft.customOps.add(definitions, "defineOps");
  } catch (const build::BuildError &error) {
    rethrow(error.what());
  }
  graph.definitions.push_back(definitions);
}

void Graph::link(const std::string &path) const {
  unwrap(*this).externalCode.files.push_back(path);
}

void Graph::link(const std::string &symbol, CustomFunction function) const {
  if (!function)
    refuse("link: the function for ", quote(symbol), " is null");
  unwrap(*this).externalCode.addresses[symbol] =
      reinterpret_cast<void *>(function);
}

Tensors Graph::custom(const std::string &op, const Tensors &inputs,
                      const Attributes &attributes) const {
  build::CustomAttributes values;
  for (const auto &[name, value] : attributes)
    values[name] = unwrap(value).value;
  return record(unwrap(*this), {op, inputs}, [op, values](const Site &site) {
    return site.assembly.customOps
        .apply(site.builder, op, site.operands, values)
        .values;
  });
}

} // namespace kiln::graph
