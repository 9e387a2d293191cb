//===- Constraints.cpp - Where nodes are asked to run ---------------------===//

#include "Kiln/Placement/Constraints.h"

#include "kiln/Support/Pattern.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace kiln;
using mlir::func::FuncOp;

std::optional<Constraint> Constraint::parse(StringRef text) {
  std::optional<Device> device = parseDevice(text);
  if (!device && text != "gpu")
    return std::nullopt;
  return Constraint{device};
}

static LogicalResult readDevices(mlir::Attribute attribute,
                                 Constraints &constraints) {
  auto devices = dyn_cast<mlir::DictionaryAttr>(attribute);
  if (!devices)
    return failure();
  for (mlir::NamedAttribute node : devices) {
    auto text = dyn_cast<mlir::StringAttr>(node.getValue());
    std::optional<Constraint> constraint =
        Constraint::parse(text ? text.getValue() : "");
    if (!constraint)
      return failure();
    constraints.devices[node.getName()] = *constraint;
  }
  return success();
}

static LogicalResult readGroups(mlir::Attribute attribute,
                                Constraints &constraints) {
  auto groups = dyn_cast<mlir::ArrayAttr>(attribute);
  if (!groups)
    return failure();
  for (mlir::Attribute group : groups) {
    auto names = dyn_cast<mlir::ArrayAttr>(group);
    if (!names || !llvm::all_of(names, llvm::IsaPred<mlir::StringAttr>))
      return failure();
    constraints.colocated.emplace_back(
        names.getAsValueRange<mlir::StringAttr>());
  }
  return success();
}

FailureOr<Constraints> Constraints::read(FuncOp entry) {
  Constraints constraints;
  if (mlir::Attribute devices = entry->getAttr(kDevicesAttr);
      devices && failed(readDevices(devices, constraints)))
    return entry.emitError(kDevicesAttr)
           << R"( must map names to "cpu", "gpu" or "gpu:N")";
  if (mlir::Attribute groups = entry->getAttr(kColocatedAttr);
      groups && failed(readGroups(groups, constraints)))
    return entry.emitError(kColocatedAttr) << " must hold lists of names";
  return constraints;
}

static llvm::SetVector<StringRef> listNames(FuncOp entry) {
  llvm::SetVector<StringRef> names;
  entry.getBody().walk([&](Operation *op) {
    if (StringRef node = getNodeName(op->getLoc()); !node.empty())
      names.insert(node);
    if (auto read = dyn_cast<ReadOp>(op))
      names.insert(read.getVariable());
    if (auto write = dyn_cast<WriteOp>(op))
      names.insert(write.getVariable());
  });
  return names;
}

Error kiln::constrain(mlir::ModuleOp module, StringRef pattern,
                      Constraint constraint) {
  llvm::SetVector<StringRef> names;
  for (FuncOp entry : module.getOps<FuncOp>())
    names.insert_range(listNames(entry));
  auto matches = matchSomeNames("--place", pattern, names.getArrayRef(),
                                "node or variable in use");
  if (!matches)
    return matches.takeError();
  llvm::DenseSet<StringRef> chosen(llvm::from_range, *matches);
  mlir::Builder builder(module.getContext());
  for (FuncOp entry : module.getOps<FuncOp>()) {
    // Appending and then sorting is not quadratic, as setting each would be.
    mlir::NamedAttrList devices;
    for (StringRef name : listNames(entry))
      if (chosen.contains(name))
        devices.append(name, builder.getStringAttr(constraint.str()));
    if (auto earlier = entry->getAttrOfType<mlir::DictionaryAttr>(kDevicesAttr))
      for (mlir::NamedAttribute node : earlier)
        if (!chosen.contains(node.getName()))
          devices.push_back(node);
    if (!devices.empty())
      entry->setAttr(kDevicesAttr, devices.getDictionary(module.getContext()));
  }
  return Error::success();
}
