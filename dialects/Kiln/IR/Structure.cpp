//===- Structure.cpp - Verifiers of regions, state and gradients ----------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Shapes.h"
#include "Kiln/IR/Symbols.h"

#include "llvm/ADT/StringSet.h"

using namespace kiln;
using mlir::TypeRange;
using Effects = SmallVectorImpl<mlir::MemoryEffects::EffectInstance>;

/// Records the symbols that `op` defines, so that no new one is named alike.
static void reserveSymbols(Operation *op) {
  auto *dialect = cast<KilnDialect>(op->getDialect());
  for (StringRef name : getDefinedSymbols(op))
    dialect->getSymbolNames().insert(name);
}

static LogicalResult verifyScalar(Operation *op, StringRef what,
                                  mlir::Type type, DType expected) {
  auto tensor = cast<TensorType>(type);
  if (tensor.getRank() != 0 || tensor.getDType() != expected)
    return op->emitOpError("needs a scalar ")
           << getName(expected) << " as its " << what << ", but has " << type;
  return success();
}

/// Checks that values of the types `from` can arrive at `to`.
static LogicalResult verifyFlow(Operation *op, StringRef what, TypeRange from,
                                TypeRange to) {
  if (from.size() != to.size())
    return op->emitOpError("has ") << from.size() << " " << what << " where "
                                   << to.size() << " are expected";
  SmallVector<StringRef> defined = getDefinedSymbols(op);
  auto fits = [&](Dim given, Dim wanted) {
    return given == wanted || (wanted.asSymbol() &&
                               llvm::is_contained(defined, *wanted.asSymbol()));
  };
  for (auto [source, target] : llvm::zip(from, to)) {
    auto given = dyn_cast<TensorType>(source),
         wanted = dyn_cast<TensorType>(target);
    if (!given || !wanted || given.getDType() != wanted.getDType() ||
        !llvm::equal(given.getShape(), wanted.getShape(), fits))
      return op->emitOpError("has ") << source << " among its " << what
                                     << " where " << target << " is expected";
  }
  return success();
}

/// Checks that each symbol in `binds` is exactly one size among `targets`.
static LogicalResult verifyBinds(Operation *op, ArrayRef<TypeRange> targets) {
  reserveSymbols(op);
  for (StringRef name : getDefinedSymbols(op)) {
    int64_t count = 0;
    for (TypeRange types : targets)
      for (mlir::Type type : types)
        count +=
            llvm::count(cast<TensorType>(type).getShape(), Dim::symbol(name));
    if (count != 1)
      return op->emitOpError("binds '")
             << name
             << "', which must be exactly one size of a result or argument";
  }
  return success();
}

static FailureOr<TypeRange> getYielded(mlir::Region &region) {
  auto yield = dyn_cast<YieldOp>(region.front().back());
  if (!yield)
    return region.getParentOp()->emitOpError(
        "needs a region that ends in kiln.yield");
  return TypeRange(yield.getValues().getTypes());
}

/// An op that defines a size must stay, even if nothing uses its results.
static void addBindingEffect(Operation *op, Effects &effects) {
  if (!getDefinedSymbols(op).empty())
    effects.emplace_back(mlir::MemoryEffects::Write::get());
}

void IfOp::getEffects(Effects &effects) { addBindingEffect(*this, effects); }
void WhileOp::getEffects(Effects &effects) { addBindingEffect(*this, effects); }
void ScanOp::getEffects(Effects &effects) { addBindingEffect(*this, effects); }

LogicalResult BindOp::verify() {
  reserveSymbols(*this);
  return verifyScalar(*this, "value", getValue().getType(), DType::I64);
}

LogicalResult CheckOp::verify() {
  for (Value operand : getOperands())
    if (failed(shapes::verifyShape(*this, "operand", operand, {})))
      return failure();
  return success();
}

LogicalResult FusionOp::verify() {
  if (getBody()->getArgumentTypes() != getInputs().getTypes())
    return emitOpError("needs a body argument for each input, of its type");
  if (getBody()->back().getOperandTypes() != (*this)->getResultTypes())
    return emitOpError("must yield one value, of its result's type");
  return success();
}

LogicalResult IfOp::verifyRegions() {
  if (failed(verifyScalar(*this, "condition", getCondition().getType(),
                          DType::Bool)))
    return failure();
  for (mlir::Region &region : (*this)->getRegions()) {
    FailureOr<TypeRange> yielded = getYielded(region);
    if (failed(yielded) ||
        failed(verifyFlow(*this, "yielded values", *yielded, getResultTypes())))
      return failure();
  }
  return verifyBinds(*this, {getResultTypes()});
}

static LogicalResult verifyCarried(Operation *op, TypeRange inits,
                                   TypeRange arguments, TypeRange yielded,
                                   TypeRange results) {
  return success(
      succeeded(verifyFlow(op, "initial values", inits, arguments)) &&
      succeeded(verifyFlow(op, "yielded values", yielded, arguments)) &&
      succeeded(verifyFlow(op, "carried values", arguments, results)) &&
      succeeded(verifyBinds(op, {arguments, results})));
}

LogicalResult WhileOp::verifyRegions() {
  FailureOr<TypeRange> yielded = getYielded(getRegion());
  if (failed(yielded))
    return failure();
  if (yielded->empty())
    return emitOpError("must yield a condition");
  for (mlir::Type type :
       {mlir::Type(getCondition().getType()), yielded->front()})
    if (failed(verifyScalar(*this, "condition", type, DType::Bool)))
      return failure();
  return verifyCarried(*this, getInits().getTypes(),
                       getBody()->getArgumentTypes(), yielded->drop_front(),
                       getResultTypes());
}

LogicalResult ScanOp::verifyRegions() {
  FailureOr<TypeRange> yielded = getYielded(getRegion());
  if (failed(yielded))
    return failure();
  TypeRange arguments = getBody()->getArgumentTypes(),
            results = getResultTypes();
  size_t carried = getInits().size();
  if (arguments.size() != carried + getInputs().size() ||
      yielded->size() < carried || yielded->size() != results.size() ||
      !llvm::all_of(arguments, llvm::IsaPred<TensorType>))
    return emitOpError(
        "needs an argument for each operand, and a result for each "
        "yielded value");
  if (getLength().asConstant().value_or(0) < 0)
    return emitOpError("has the negative length ") << getLength().str();
  auto verifyRows = [&](TypeRange rows, TypeRange stacks) -> LogicalResult {
    for (auto [row, stack] : llvm::zip(rows, stacks)) {
      Shape shape = {getLength()};
      llvm::append_range(shape, cast<TensorType>(row).getShape());
      if (cast<TensorType>(row).withShape(shape) != stack)
        return emitOpError("has ") << stack << ", which is not "
                                   << getLength().str() << " rows of " << row;
    }
    return success();
  };
  if (failed(
          verifyRows(arguments.drop_front(carried), getInputs().getTypes())) ||
      failed(verifyRows(yielded->drop_front(carried),
                        results.drop_front(carried))))
    return failure();
  return verifyCarried(
      *this, getInits().getTypes(), arguments.take_front(carried),
      yielded->take_front(carried), results.take_front(carried));
}

//===----------------------------------------------------------------------===//
// Variables
//===----------------------------------------------------------------------===//

LogicalResult VariableOp::verify() {
  TensorType type = getType();
  if (!asConstants(type.getShape()))
    return emitOpError("cannot have a symbolic shape");
  if (mlir::ElementsAttr fill = getFillAttr()) {
    if (!isa<mlir::DenseElementsAttr>(fill) ||
        fill.getShapedType().getRank() != 0 ||
        fill.getElementType() != type.getElementType())
      return emitOpError("needs a scalar of type ")
             << type.getElementType() << " to fill it";
    return success();
  }
  const Tensor *stored = getWeights(getContext()).find(getName());
  if (stored && getTensorType(getContext(), *stored) != type)
    return emitOpError("has type ")
           << type << " but the stored weight '" << getName() << "' is "
           << describeTensor(stored->getDType(), stored->getShape());
  return success();
}

static LogicalResult verifyAccess(Operation *op, mlir::FlatSymbolRefAttr name,
                                  mlir::Type type,
                                  mlir::SymbolTableCollection &symbols) {
  auto variable = symbols.lookupNearestSymbolFrom<VariableOp>(op, name);
  if (!variable)
    return op->emitOpError("names no variable: ") << name;
  if (variable.getType() != type)
    return op->emitOpError("has type ")
           << type << " but " << name << " is " << variable.getType();
  return success();
}

LogicalResult ReadOp::verifySymbolUses(mlir::SymbolTableCollection &symbols) {
  return verifyAccess(*this, getVariableAttr(), getType(), symbols);
}

LogicalResult WriteOp::verifySymbolUses(mlir::SymbolTableCollection &symbols) {
  return verifyAccess(*this, getVariableAttr(), getValue().getType(), symbols);
}

//===----------------------------------------------------------------------===//
// Gradients
//===----------------------------------------------------------------------===//

LogicalResult GradientOp::verify() {
  return success(succeeded(verifyFlow(*this, "seeds", getSeeds().getTypes(),
                                      getOutputs().getTypes())) &&
                 succeeded(verifyFlow(*this, "results", getResults().getTypes(),
                                      getInputs().getTypes())));
}

LogicalResult TangentOp::verify() {
  return success(
      succeeded(verifyFlow(*this, "directions", getDirections().getTypes(),
                           getInputs().getTypes())) &&
      succeeded(verifyFlow(*this, "results", getResults().getTypes(),
                           getOutputs().getTypes())));
}

LogicalResult CustomGradientOp::verifyRegions() {
  FailureOr<TypeRange> yielded = getYielded(getRegion());
  return success(
      succeeded(yielded) &&
      succeeded(verifyFlow(*this, "results", getResults().getTypes(),
                           getValues().getTypes())) &&
      succeeded(verifyFlow(*this, "arguments", getBody()->getArgumentTypes(),
                           getValues().getTypes())) &&
      succeeded(verifyFlow(*this, "yielded values", *yielded,
                           getInputs().getTypes())));
}
