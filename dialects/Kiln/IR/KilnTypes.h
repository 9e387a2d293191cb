//===- KilnTypes.h - The kiln dialect and its types -----------------------===//

#ifndef KILN_DIALECTS_KILN_IR_KILNTYPES_H
#define KILN_DIALECTS_KILN_IR_KILNTYPES_H

#include "kiln/Shape/Dim.h"
#include "kiln/Support/DType.h"
#include "kiln/Weights/WeightStore.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "llvm/ADT/StringSet.h"

#include "Kiln/IR/KilnDialect.h.inc"
#include "Kiln/IR/KilnEnums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "Kiln/IR/KilnTypes.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Kiln/IR/KilnAttrs.h.inc"

namespace kiln {

using mlir::Location;
using mlir::MLIRContext;
using mlir::OpBuilder;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

/// The element type of the IR for `type`, and the reverse.
mlir::Type getElementType(MLIRContext *context, DType type);
std::optional<DType> getDType(mlir::Type elementType);

inline TensorType getTensorType(Value value) {
  return cast<TensorType>(value.getType());
}
inline ArrayRef<Dim> getShape(Value value) {
  return getTensorType(value).getShape();
}
inline int64_t getRank(Value value) { return getTensorType(value).getRank(); }
inline DType getDType(Value value) { return getTensorType(value).getDType(); }

/// The type of a tensor that holds `value`.
TensorType getTensorType(MLIRContext *context, const Tensor &value);

/// A bool tensor shaped as `type`, or null if that is no tensor.
mlir::Type getBoolTypeLike(mlir::Type type);

/// Custom directives for sizes in assembly formats.
mlir::ParseResult parseDimAttr(mlir::AsmParser &parser, DimAttr &dim);
mlir::ParseResult parseDimsAttr(mlir::AsmParser &parser, DimsAttr &dims);
void printDimAttr(mlir::AsmPrinter &printer, Operation *, DimAttr dim);
void printDimsAttr(mlir::AsmPrinter &printer, Operation *, DimsAttr dims);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_KILNTYPES_H
