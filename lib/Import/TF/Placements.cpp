//===- Placements.cpp - tf.device and colocation --------------------------===//

#include "Walk.h"

#include "Kiln/IR/Placement.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::tf;

/// Reads "/job:worker/task:0/device:GPU:1", "/gpu:1" and the like.
std::string Placements::parse(StringRef device) {
  std::string lower = device.lower();
  for (StringRef part : llvm::split(lower, '/')) {
    part.consume_front("device:");
    part.consume_front("xla_");
    auto [type, number] = part.split(':');
    unsigned index = 0;
    if (type == "gpu" && !number.getAsInteger(10, index))
      return "gpu:" + std::to_string(index);
    if (type == "gpu" || type == "cpu")
      return type.str();
  }
  return "";
}

void Placements::note(const Site &site) {
  live.insert(site.name);
  if (!site.device.empty())
    devices[site.name] = site.device;
  if (const proto::Attr *classes = site.findAttr("_class"))
    for (StringRef name : classes->list().s())
      if (name.consume_front("loc:@"))
        groups[site.scope.prefix + name.str()].insert(site.name);
}

void Placements::attachTo(mlir::func::FuncOp entry) const {
  mlir::Builder attrs(entry.getContext());
  SmallVector<mlir::NamedAttribute> named;
  for (const auto &[node, device] : devices)
    if (!node.empty())
      named.emplace_back(node, attrs.getStringAttr(device));
  if (!named.empty())
    entry->setAttr(kDevicesAttr, attrs.getDictionaryAttr(named));

  SmallVector<mlir::Attribute> lists;
  for (const auto &[leader, members] : groups) {
    SmallVector<StringRef> names(members.begin(), members.end());
    if (live.contains(leader) && !members.contains(leader))
      names.insert(names.begin(), leader);
    if (names.size() > 1)
      lists.push_back(attrs.getStrArrayAttr(names));
  }
  if (!lists.empty())
    entry->setAttr(kColocatedAttr, attrs.getArrayAttr(lists));
}
