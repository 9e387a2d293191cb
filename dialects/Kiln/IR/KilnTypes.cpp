//===- KilnTypes.cpp - Types and the syntax of sizes ----------------------===//

#include "Kiln/IR/KilnTypes.h"

#include "kiln/Shape/Complexity.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace kiln;
using mlir::AsmParser;
using mlir::AsmPrinter;
using mlir::ParseResult;

//===----------------------------------------------------------------------===//
// Sizes
//
//   size    ::= `-`? product ((`+` | `-`) product)*
//   product ::= factor (`*` factor)*
//   factor  ::= integer | name | string | `(` size `)`
//             | (`floordiv` | `min` | `max`) `(` size `,` size `)`
//===----------------------------------------------------------------------===//

static ParseResult parseDim(AsmParser &parser, Dim &dim);

static ParseResult checkSize(AsmParser &parser, bool overflows, Dim dim) {
  if (!overflows && !isUnwieldy(dim))
    return success();
  return parser.emitError(parser.getCurrentLocation(),
                          overflows ? "this size overflows 64 bits"
                                    : "this size is too long a formula");
}

/// The largest that a literal may be, with a minus before it.
static constexpr double kMaxMagnitude = 0x1p63;

static bool sumOverflows(Dim a, Dim b) {
  int64_t sum = 0;
  for (const DimTerm &x : a.getTerms())
    for (const DimTerm &y : b.getTerms())
      if (x.factors == y.factors &&
          llvm::AddOverflow(x.coefficient, y.coefficient, sum))
        return true;
  return llvm::AddOverflow(a.getConstantTerm(), b.getConstantTerm(), sum);
}

static ParseResult parseFactor(AsmParser &parser, Dim &dim) {
  if (succeeded(parser.parseOptionalLParen()))
    return failure(parseDim(parser, dim) || parser.parseRParen());

  uint64_t magnitude = 0;
  if (auto parsed = parser.parseOptionalInteger(magnitude);
      parsed.has_value()) {
    dim = static_cast<int64_t>(magnitude);
    return failure(*parsed ||
                   checkSize(parser, magnitude > uint64_t(1) << 63, dim));
  }

  std::string name;
  if (failed(parser.parseOptionalKeywordOrString(&name)))
    return parser.emitError(parser.getCurrentLocation(), "expected a size");
  auto *function = name == "floordiv" ? floorDiv
                   : name == "min"    ? minimum
                   : name == "max"    ? maximum
                                      : nullptr;
  if (!function || failed(parser.parseOptionalLParen())) {
    dim = Dim::symbol(name);
    return success();
  }
  Dim lhs, rhs;
  if (parseDim(parser, lhs) || parser.parseComma() || parseDim(parser, rhs))
    return failure();
  dim = function(lhs, rhs);
  return failure(parser.parseRParen() || checkSize(parser, false, dim));
}

static ParseResult parseDim(AsmParser &parser, Dim &dim) {
  dim = 0;
  bool negative = succeeded(parser.parseOptionalMinus());
  do {
    Dim term = negative ? -1 : 1;
    do {
      Dim factor;
      if (parseFactor(parser, factor))
        return failure();
      bool overflows =
          double(getMagnitude(term)) * double(getMagnitude(factor)) >
          kMaxMagnitude;
      term = term * factor;
      if (checkSize(parser, overflows, term))
        return failure();
    } while (succeeded(parser.parseOptionalStar()));
    bool overflows = sumOverflows(dim, term);
    dim = dim + term;
    if (checkSize(parser, overflows, dim))
      return failure();
    negative = succeeded(parser.parseOptionalMinus());
  } while (negative || succeeded(parser.parseOptionalPlus()));
  return success();
}

static void printDim(AsmPrinter &printer, Dim dim) { printer << dim.str(); }

static ParseResult parseDimList(AsmParser &parser, SmallVector<Dim> &dims) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parseDim(parser, dims.emplace_back());
  });
}

static void printDimList(AsmPrinter &printer, ArrayRef<Dim> dims) {
  printer << toString(dims);
}

ParseResult kiln::parseDimAttr(AsmParser &parser, DimAttr &dim) {
  Dim value;
  if (parseDim(parser, value))
    return failure();
  dim = DimAttr::get(parser.getContext(), value);
  return success();
}

ParseResult kiln::parseDimsAttr(AsmParser &parser, DimsAttr &dims) {
  SmallVector<Dim> values;
  if (parseDimList(parser, values))
    return failure();
  dims = DimsAttr::get(parser.getContext(), values);
  return success();
}

void kiln::printDimAttr(AsmPrinter &printer, Operation *, DimAttr dim) {
  printDim(printer, dim.getValue());
}

void kiln::printDimsAttr(AsmPrinter &printer, Operation *, DimsAttr dims) {
  printDimList(printer, dims.getValue());
}

#include "Kiln/IR/KilnEnums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "Kiln/IR/KilnTypes.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Kiln/IR/KilnAttrs.cpp.inc"

void KilnDialect::registerTypesAndAttributes() {
  addTypes<TensorType>();
  addAttributes<DimAttr, DimsAttr>();
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

mlir::Type kiln::getElementType(MLIRContext *context, DType type) {
  mlir::Builder builder(context);
  switch (type) {
  case DType::Bool:
    return builder.getI1Type();
  case DType::F16:
    return builder.getF16Type();
  case DType::BF16:
    return builder.getBF16Type();
  case DType::F32:
    return builder.getF32Type();
  case DType::F64:
    return builder.getF64Type();
  default:
    unsigned width = getByteSize(type) * 8;
    return isSignedInteger(type)
               ? builder.getIntegerType(width)
               : builder.getIntegerType(width, /*isSigned=*/false);
  }
}

std::optional<DType> kiln::getDType(mlir::Type type) {
  if (type.isF32())
    return DType::F32;
  if (type.isF64())
    return DType::F64;
  if (type.isF16())
    return DType::F16;
  if (type.isBF16())
    return DType::BF16;
  if (type.isSignlessInteger(1))
    return DType::Bool;
  if (!type.isSignlessInteger() && !type.isUnsignedInteger())
    return std::nullopt;
  bool isSigned = type.isSignlessInteger();
  switch (type.getIntOrFloatBitWidth()) {
  case 8:
    return isSigned ? DType::I8 : DType::U8;
  case 16:
    return isSigned ? DType::I16 : DType::U16;
  case 32:
    return isSigned ? DType::I32 : DType::U32;
  case 64:
    return isSigned ? DType::I64 : DType::U64;
  default:
    return std::nullopt;
  }
}

LogicalResult
TensorType::verify(function_ref<mlir::InFlightDiagnostic()> emitError,
                   ArrayRef<Dim> shape, mlir::Type elementType) {
  if (!kiln::getDType(elementType))
    return emitError() << elementType << " is not an element type of kiln";
  for (Dim dim : shape)
    if (dim.asConstant().value_or(0) < 0)
      return emitError() << "shape " << toString(shape)
                         << " has a negative size";
  return success();
}

DType TensorType::getDType() const { return *kiln::getDType(getElementType()); }

TensorType TensorType::withDType(DType type) const {
  return get(getShape(), kiln::getElementType(getContext(), type));
}

TensorType kiln::getTensorType(MLIRContext *context, const Tensor &value) {
  return TensorType::get(Shape(value.getShape()),
                         getElementType(context, value.getDType()));
}

mlir::Type kiln::getBoolTypeLike(mlir::Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor ? tensor.withDType(DType::Bool) : nullptr;
}
