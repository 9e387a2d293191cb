//===- CompileConfig.cpp - What tfcompile is told to compile --------------===//

#include "kiln/Import/TF/CompileConfig.h"

#include "ProtoFile.h"
#include "kiln/Support/Text.h"

using namespace kiln;
using namespace kiln::tf;

static std::string getTensorName(const proto::CompileConfig::TensorId &id) {
  return id.output_index() == 0
             ? id.node_name()
             : id.node_name() + ":" + std::to_string(id.output_index());
}

/// Reads the fields that feeds, fetches and variables have in common.
template <typename Stored>
static CompileConfig::Item readItem(const Stored &stored, StringRef kind,
                                    StringRef tensor, bool hasShape) {
  if (tensor.empty())
    fail("a ", kind, " of the config has no node_name");
  std::string what = ("the config's " + kind + " " + quote(tensor)).str();
  CompileConfig::Item item{tensor.str(), stored.name(), {}, {}};
  if (stored.type() != proto::DT_INVALID || kind == "variable")
    item.type = toDType(stored.type(), what);
  if (!hasShape)
    return item;
  item.shape = getSizes(stored.shape());
  if (!item.shape || llvm::is_contained(*item.shape, -1))
    fail(what, " has an unknown or invalid size, and the class needs fixed "
               "ones; `kiln compile` can leave a size open");
  checkSizes(*item.shape, what);
  return item;
}

Expected<CompileConfig> kiln::readCompileConfig(StringRef path) {
  try {
    proto::CompileConfig stored;
    ProtoFile(path).parse(stored, "a tfcompile config",
                          ProtoFile::Fields::Declared);
    if (stored.fetch().empty())
      fail("the config ", quote(path), " has no fetch");
    CompileConfig config;
    for (const proto::CompileConfig::Feed &feed : stored.feed())
      config.feeds.push_back(
          readItem(feed, "feed", getTensorName(feed.id()), /*hasShape=*/true));
    for (const proto::CompileConfig::Fetch &fetch : stored.fetch())
      config.fetches.push_back(readItem(
          fetch, "fetch", getTensorName(fetch.id()), fetch.has_shape()));
    for (const proto::CompileConfig::Variable &variable : stored.variable()) {
      CompileConfig::Item item = readItem(
          variable, "variable", variable.node_name(), /*hasShape=*/true);
      item.isReadOnly = variable.readonly();
      config.variables.push_back(item);
    }
    return config;
  } catch (const BuildError &error) {
    return makeError(error.what());
  }
}
