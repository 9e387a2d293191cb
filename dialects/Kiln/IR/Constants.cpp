//===- Constants.cpp - Constant values in the IR --------------------------===//

#include "Kiln/IR/Constants.h"

#include "kiln/Support/Limits.h"

#include "mlir/IR/BuiltinTypes.h"

#include <cmath>

using namespace kiln;
using mlir::DenseElementsAttr;

WeightStore &kiln::getWeights(MLIRContext *context) {
  return context->getOrLoadDialect<KilnDialect>()->getWeights();
}

static Tensor repeat(ArrayRef<char> element, DType type,
                     ArrayRef<int64_t> shape) {
  Tensor result(type, shape);
  char *out = result.getMutableBytes().data();
  for (int64_t i = 0; i < result.getNumElements(); ++i)
    out = llvm::copy(element, out);
  return result;
}

Tensor kiln::toTensor(DenseElementsAttr attr) {
  DType type = *getDType(attr.getElementType());
  ArrayRef<int64_t> shape = attr.getType().getShape();
  if (type == DType::Bool) {
    Tensor result(type, shape);
    llvm::copy(attr.getValues<bool>(), result.getMutableBytes().begin());
    return result;
  }
  if (attr.isSplat())
    return repeat(attr.getRawData(), type, shape);
  return Tensor::fromBytes(type, shape, attr.getRawData());
}

DenseElementsAttr kiln::toAttribute(MLIRContext *context, const Tensor &value) {
  // One value has one spelling, so that equal constants are merged.
  bool isSplat = value.isSplat();
  auto type = mlir::RankedTensorType::get(
      isSplat ? ArrayRef<int64_t>() : value.getShape(),
      getElementType(context, value.getDType()));
  ArrayRef<char> bytes = value.getBytes();
  if (isSplat)
    bytes = bytes.take_front(getByteSize(value.getDType()));
  if (value.getDType() == DType::Bool)
    return DenseElementsAttr::get(type, ArrayRef(SmallVector<bool>(bytes)));
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}

Value kiln::createConstant(OpBuilder &builder, Location location,
                           Tensor value) {
  MLIRContext *context = builder.getContext();
  TensorType type = getTensorType(context, value);
  if (value.getNumElements() <= kMaxInlineElements || value.isSplat())
    return ConstantOp::create(builder, location, type,
                              toAttribute(context, value));
  return WeightOp::create(
      builder, location, type,
      getWeights(context).addDerived("constant", std::move(value)));
}

Value kiln::createSplat(OpBuilder &builder, Location location,
                        ArrayRef<Dim> shape, const Tensor &scalar) {
  assert(scalar.getNumElements() == 1 && "a splat has one value");
  MLIRContext *context = builder.getContext();
  return ConstantOp::create(builder, location,
                            getTensorType(context, scalar).withShape(shape),
                            toAttribute(context, scalar));
}

Value kiln::createSplat(OpBuilder &builder, Location location, TensorType type,
                        double value) {
  return createSplat(builder, location, type.getShape(),
                     Tensor::scalar(type.getDType(), value));
}

std::optional<Tensor> kiln::getSplatValue(Value value) {
  auto op = value.getDefiningOp<ConstantOp>();
  if (!op || op.getValue().getShapedType().getRank() != 0)
    return std::nullopt;
  return toTensor(cast<DenseElementsAttr>(op.getValue()));
}

std::optional<Tensor> kiln::getConstantValue(Value value) {
  if (auto weight = value.getDefiningOp<WeightOp>()) {
    const Tensor *stored = getWeights(value.getContext()).find(weight.getKey());
    return stored ? std::optional(*stored) : std::nullopt;
  }
  auto op = value.getDefiningOp<ConstantOp>();
  auto shape = asConstants(getShape(value));
  if (!op || !shape)
    return std::nullopt;
  std::optional<Tensor> scalar = getSplatValue(value);
  if (!scalar)
    return toTensor(cast<DenseElementsAttr>(op.getValue()));
  // Whoever asks has another way, and a few bytes can name any splat.
  if (op.getType().getNumElements().getConstantTerm() >
      limits::kFoldedElements.most)
    return std::nullopt;
  return repeat(scalar->getBytes(), scalar->getDType(), *shape);
}

Tensor kiln::getIdentity(Combiner combiner, DType type) {
  if (combiner == Combiner::Add || combiner == Combiner::Mul)
    return Tensor::scalar(type, combiner == Combiner::Mul);
  bool lowest = combiner == Combiner::Max;
  if (isFloat(type))
    return Tensor::scalar(type, lowest ? -INFINITY : INFINITY);
  Tensor result(type, {});
  int64_t bits = getByteSize(type) * 8;
  if (isSignedInteger(type))
    result.setFromInteger(0,
                          lowest ? llvm::minIntN(bits) : llvm::maxIntN(bits));
  else
    result.setFromInteger(0, lowest ? 0 : -1);
  return result;
}

//===----------------------------------------------------------------------===//
// ConstantOp
//===----------------------------------------------------------------------===//

Operation *KilnDialect::materializeConstant(OpBuilder &builder,
                                            mlir::Attribute value,
                                            mlir::Type type,
                                            Location location) {
  auto elements = dyn_cast<DenseElementsAttr>(value);
  if (!elements || !isa<TensorType>(type))
    return nullptr;
  return ConstantOp::create(builder, location, type, elements);
}

mlir::OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

// A splat is `kiln.constant 1.0 : f32 -> TYPE`. Anything else is
// `kiln.constant dense<[1, 2]> : tensor<2xi64>`, which implies the type.
void ConstantOp::print(mlir::OpAsmPrinter &printer) {
  bool isSplat = getValue().getShapedType().getRank() == 0;
  printer << ' ';
  printer.printAttribute(isSplat ? getValue().getSplatValue<mlir::Attribute>()
                                 : getValue());
  printer.printOptionalAttrDict((*this)->getAttrs(), {getValueAttrName()});
  if (isSplat)
    printer << " -> " << mlir::Type(getType());
}

mlir::ParseResult ConstantOp::parse(mlir::OpAsmParser &parser,
                                    mlir::OperationState &state) {
  llvm::SMLoc start = parser.getCurrentLocation();
  mlir::TypedAttr attr;
  if (parser.parseAttribute(attr) ||
      parser.parseOptionalAttrDict(state.attributes))
    return failure();
  auto elements = dyn_cast<DenseElementsAttr>(attr);
  mlir::Type elementType =
      elements ? elements.getElementType() : attr.getType();
  if (!getDType(elementType) ||
      !isa<DenseElementsAttr, mlir::IntegerAttr, mlir::FloatAttr>(attr))
    return parser.emitError(start, "expected a number or dense elements of one "
                                   "of kiln's element types");
  mlir::Type type;
  if (elements) {
    if (!isa<mlir::RankedTensorType>(elements.getType()))
      return parser.emitError(start, "expected elements of a tensor type");
    type = TensorType::get(Shape(elements.getType().getShape()), elementType);
    if (elements.isSplat())
      attr = elements.getSplatValue<mlir::TypedAttr>();
  } else if (parser.parseArrow() || parser.parseType(type)) {
    return failure();
  }
  if (!isa<DenseElementsAttr>(attr))
    attr = DenseElementsAttr::get(mlir::RankedTensorType::get({}, elementType),
                                  mlir::Attribute(attr));
  state.addAttribute(getValueAttrName(state.name), attr);
  state.addTypes(type);
  return success();
}

LogicalResult ConstantOp::verify() {
  auto elements = dyn_cast<DenseElementsAttr>(getValue());
  if (!elements || elements.getElementType() != getType().getElementType())
    return emitOpError("needs dense elements of type ")
           << getType().getElementType();
  Shape shape(elements.getType().getShape());
  if (!shape.empty() && ArrayRef(shape) != getType().getShape())
    return emitOpError("has a value of shape ")
           << toString(shape) << " but a result of shape "
           << toString(getType().getShape());
  return success();
}

LogicalResult WeightOp::verify() {
  if (!asConstants(getType().getShape()))
    return emitOpError("cannot have a symbolic shape");
  // A test may name a weight that has no value; nothing then folds it.
  const Tensor *stored = getWeights(getContext()).find(getKey());
  if (stored && getTensorType(getContext(), *stored) != getType())
    return emitOpError("has type ")
           << getType() << " but the stored weight '" << getKey() << "' is "
           << describeTensor(stored->getDType(), stored->getShape());
  return success();
}
