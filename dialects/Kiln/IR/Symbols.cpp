//===- Symbols.cpp - Sizes that depend on data ----------------------------===//

#include "Kiln/IR/Symbols.h"

#include "Kiln/IR/Constants.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "llvm/ADT/StringSet.h"

using namespace kiln;

static constexpr llvm::StringLiteral kBindsAttr = "binds";

SmallVector<StringRef> kiln::getDefinedSymbols(Operation *op) {
  if (auto bind = dyn_cast<BindOp>(op))
    return {bind.getSymbol()};
  auto binds = op->getAttrOfType<mlir::ArrayAttr>(kBindsAttr);
  if (!binds || !isa<IfOp, WhileOp, ScanOp>(op))
    return {};
  return SmallVector<StringRef>(binds.getAsValueRange<mlir::StringAttr>());
}

static void collectInTypes(mlir::TypeRange types,
                           SmallVectorImpl<StringRef> &names) {
  for (mlir::Type type : types)
    if (auto tensor = dyn_cast<TensorType>(type))
      for (Dim dim : tensor.getShape())
        dim.collectSymbols(names);
}

static void collectInAttributes(Operation *op,
                                SmallVectorImpl<StringRef> &names) {
  for (mlir::NamedAttribute attribute : op->getAttrs()) {
    if (auto one = dyn_cast<DimAttr>(attribute.getValue()))
      one.getValue().collectSymbols(names);
    if (auto list = dyn_cast<DimsAttr>(attribute.getValue()))
      for (Dim dim : list.getValue())
        dim.collectSymbols(names);
  }
}

void kiln::collectSymbols(Operation *op, SmallVectorImpl<StringRef> &names) {
  collectInTypes(op->getOperandTypes(), names);
  collectInTypes(op->getResultTypes(), names);
  collectInAttributes(op, names);
}

std::string kiln::createSymbolName(MLIRContext *context, StringRef stem) {
  llvm::StringSet<> &taken =
      context->getOrLoadDialect<KilnDialect>()->getSymbolNames();
  // Numbering from the count keeps this from trying every earlier name.
  stem = stem.take_until([](char c) { return c == '#'; });
  for (size_t number = taken.size();; ++number) {
    std::string name = (stem + "#" + Twine(number)).str();
    if (taken.insert(name).second)
      return name;
  }
}

void kiln::replaceSizes(Operation *op,
                        function_ref<std::optional<Dim>(Dim)> replacement) {
  auto replaceAll = [&](ArrayRef<Dim> dims) {
    return llvm::map_to_vector(
        dims, [&](Dim dim) { return dim.replace(replacement); });
  };
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](TensorType type) {
    return type.withShape(replaceAll(type.getShape()));
  });
  replacer.addReplacement([&](DimsAttr dims) {
    return DimsAttr::get(op->getContext(), replaceAll(dims.getValue()));
  });
  replacer.addReplacement([&](DimAttr dim) {
    return DimAttr::get(op->getContext(), dim.getValue().replace(replacement));
  });
  replacer.recursivelyReplaceElementsIn(op, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

void kiln::renameDefinedSymbols(ArrayRef<Operation *> clones) {
  llvm::StringMap<std::string> renamed;
  for (Operation *clone : clones)
    clone->walk([&](Operation *op) {
      SmallVector<StringRef> names = getDefinedSymbols(op);
      for (StringRef &name : names)
        name = renamed[name] = createSymbolName(op->getContext(), name);
      if (auto bind = dyn_cast<BindOp>(op))
        bind.setSymbol(names.front());
      else if (!names.empty())
        op->setAttr(kBindsAttr, mlir::Builder(op).getStrArrayAttr(names));
    });
  if (renamed.empty())
    return;
  for (Operation *clone : clones)
    replaceSizes(clone, [&](Dim atom) -> std::optional<Dim> {
      auto it =
          atom.asSymbol() ? renamed.find(*atom.asSymbol()) : renamed.end();
      return it == renamed.end() ? atom : Dim::symbol(it->second);
    });
}

namespace {
class ScopeVerifier {
public:
  LogicalResult verify(mlir::Block &block);

private:
  LogicalResult define(Operation *op, ArrayRef<StringRef> names,
                       SmallVectorImpl<StringRef> &local);
  LogicalResult use(Operation *op, ArrayRef<StringRef> names);

  llvm::StringSet<> inScope, everDefined;
};
} // namespace

LogicalResult ScopeVerifier::define(Operation *op, ArrayRef<StringRef> names,
                                    SmallVectorImpl<StringRef> &local) {
  for (StringRef name : names) {
    if (!everDefined.insert(name).second)
      return op->emitOpError("defines the size '") << name << "' a second time";
    inScope.insert(name);
    local.push_back(name);
  }
  return success();
}

LogicalResult ScopeVerifier::use(Operation *op, ArrayRef<StringRef> names) {
  for (StringRef name : names)
    if (!inScope.contains(name))
      return op->emitOpError("uses the size '")
             << name << "', which no input has and no earlier op defines";
  return success();
}

/// Those of the symbols that `op` defines that are sizes of `types`.
static SmallVector<StringRef> getDefinedBy(Operation *op,
                                           mlir::TypeRange types) {
  SmallVector<StringRef> names, defined = getDefinedSymbols(op);
  collectInTypes(types, names);
  if (!isa<mlir::func::FuncOp>(op))
    llvm::erase_if(names, [&](StringRef name) {
      return !llvm::is_contained(defined, name);
    });
  return names;
}

LogicalResult ScopeVerifier::verify(mlir::Block &block) {
  SmallVector<StringRef> local;
  Operation *parent = block.getParentOp();
  if (failed(define(parent, getDefinedBy(parent, block.getArgumentTypes()),
                    local)))
    return failure();
  for (Operation &op : block) {
    if (isa<ConstantOp>(op))
      continue;
    SmallVector<StringRef> before, after;
    collectInTypes(op.getOperandTypes(), before);
    collectInAttributes(&op, before);
    collectInTypes(op.getResultTypes(), after);
    if (failed(use(&op, before)))
      return failure();
    for (mlir::Region &region : op.getRegions())
      if (failed(verify(region.front())))
        return failure();
    SmallVector<StringRef> defined =
        isa<BindOp>(op) ? getDefinedSymbols(&op)
                        : getDefinedBy(&op, op.getResultTypes());
    if (failed(define(&op, defined, local)) || failed(use(&op, after)))
      return failure();
  }
  for (StringRef name : local)
    inScope.erase(name);
  return success();
}

LogicalResult kiln::verifySymbolScopes(mlir::func::FuncOp entry) {
  return ScopeVerifier().verify(entry.front());
}
