//===- InlineDefinition.cpp - A definition, for given arguments -----------===//

#include "Definitions.h"

#include "Kiln/IR/Symbols.h"
#include "kiln/Builder/CustomOps.h"

#include "mlir/IR/IRMapping.h"

using namespace kiln;
using namespace kiln::build;
using mlir::func::FuncOp;

static mlir::Attribute getMark(mlir::BlockArgument argument, StringRef name) {
  return cast<FuncOp>(argument.getOwner()->getParentOp())
      .getArgAttr(argument.getArgNumber(), name);
}

StringRef build::getAttributeName(mlir::BlockArgument argument) {
  auto name = llvm::cast_if_present<mlir::StringAttr>(
      getMark(argument, kAttributeAttr));
  return name ? name.getValue() : "";
}

bool build::givesSize(mlir::BlockArgument argument) {
  return !getAttributeName(argument).empty() && getRank(argument) == 0 &&
         isInteger(getDType(argument));
}

std::optional<Tensor> build::getDefault(mlir::BlockArgument argument) {
  mlir::Attribute mark = getMark(argument, kDefaultAttr);
  if (!mark)
    return std::nullopt;
  if (auto text = dyn_cast<mlir::StringAttr>(mark))
    return makeStringAttribute(text.getValue());
  auto list = dyn_cast<mlir::ArrayAttr>(mark);
  ArrayRef<mlir::Attribute> numbers = list ? list.getValue() : ArrayRef(mark);
  if (!llvm::all_of(numbers, llvm::IsaPred<mlir::IntegerAttr, mlir::FloatAttr>))
    return std::nullopt;
  SmallVector<int64_t> shape(list ? 1 : 0, std::ssize(numbers));
  Tensor value(llvm::any_of(numbers, llvm::IsaPred<mlir::FloatAttr>)
                   ? DType::F64
                   : DType::I64,
               shape);
  for (int64_t i : llvm::seq(std::ssize(numbers))) {
    if (auto real = dyn_cast<mlir::FloatAttr>(numbers[i]))
      value.setFromDouble(i, real.getValueAsDouble());
    else if (auto flag = dyn_cast<mlir::BoolAttr>(numbers[i]))
      value.setFromInteger(i, flag.getValue());
    else
      value.setFromInteger(i, cast<mlir::IntegerAttr>(numbers[i])
                                  .getValue()
                                  .sextOrTrunc(64)
                                  .getSExtValue());
  }
  return value;
}

void build::bindSizes(ArrayRef<Dim> declared, ArrayRef<Dim> actual,
                      SizeBindings &sizes) {
  for (auto [size, value] : llvm::zip(declared, actual))
    if (std::optional<StringRef> symbol = size.asSymbol())
      sizes.try_emplace(*symbol, value);
}

// A formula that simplifies to a symbol is offered for replacement again, and
// that symbol may be the caller's. So the definition's are first set apart.
static constexpr llvm::StringLiteral kApart = "\n";

static std::optional<Dim> setApart(Dim atom, const SizeBindings &sizes) {
  std::optional<StringRef> symbol = atom.asSymbol();
  if (!symbol || !sizes.contains(*symbol))
    return std::nullopt;
  return Dim::symbol((kApart + *symbol).str());
}

static std::optional<Dim> fillIn(Dim atom, const SizeBindings &sizes) {
  StringRef symbol = atom.asSymbol().value_or("");
  if (!symbol.consume_front(kApart) || !sizes.contains(symbol))
    return std::nullopt;
  return sizes.lookup(symbol);
}

Shape build::substitute(ArrayRef<Dim> declared, const SizeBindings &sizes) {
  Shape shape(declared);
  for (auto *step : {setApart, fillIn})
    for (Dim &size : shape)
      size = size.replace([&](Dim atom) { return step(atom, sizes); });
  return shape;
}

void build::checkInlinedShapes(FuncOp definition, const SizeBindings &sizes) {
  definition.getBody().walk([&](mlir::Block *block) {
    SmallVector<Value> values(block->getArguments());
    for (Operation &op : *block)
      llvm::append_range(values, op.getResults());
    for (Value value : values)
      checkShape(substitute(getShape(value), sizes));
  });
}

SmallVector<Value> build::inlineDefinition(OpBuilder &ops, Location location,
                                           FuncOp definition,
                                           ValueRange arguments,
                                           const SizeBindings &sizes) {
  mlir::IRMapping mapping;
  mapping.map(definition.getArguments(), arguments);
  SmallVector<Operation *> copies;
  for (Operation &op : definition.front().without_terminator())
    copies.push_back(ops.clone(op, mapping));
  renameDefinedSymbols(copies);
  for (Operation *copy : copies) {
    for (auto *step : {setApart, fillIn})
      replaceSizes(copy, [&](Dim atom) { return step(atom, sizes); });
    copy->walk([&](Operation *op) {
      op->setLoc(location);
      for (mlir::Region &region : op->getRegions())
        for (mlir::BlockArgument argument : region.getArguments())
          argument.setLoc(location);
    });
  }
  return llvm::map_to_vector(
      definition.front().getTerminator()->getOperands(),
      [&](Value result) { return mapping.lookup(result); });
}
