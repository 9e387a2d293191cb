//===- Shapes.h - What ops' builders and verifiers share ------------------===//
//
// An op's builder and its verifier share one function that gives the result's
// shape, so the two cannot disagree.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_SHAPES_H
#define KILN_DIALECTS_KILN_IR_SHAPES_H

#include "Kiln/IR/KilnOps.h"

namespace kiln::shapes {

LogicalResult verifyShape(Operation *op, const Twine &what, Value value,
                          ArrayRef<Dim> expected);
LogicalResult verifySameElementType(Operation *op, ValueRange values);

/// Verifies the result's shape, and that `data` have its element type.
LogicalResult verifyResult(Operation *op, ValueRange data,
                           ArrayRef<Dim> expected);

LogicalResult verifyAxes(Operation *op, ArrayRef<int64_t> axes, int64_t rank);

/// Verifies that `count` steps are no longer than a tensor can be. Longer ones
/// could wrap, and so seem to end inside it.
LogicalResult verifyReach(Operation *op, Dim count, int64_t step);

LogicalResult verifyPadding(Operation *op, ArrayRef<Dim> amounts,
                            int64_t count);

Shape dropAxes(ArrayRef<Dim> shape, ArrayRef<int64_t> axes);
TensorType withShape(Value like, ArrayRef<Dim> shape);

} // namespace kiln::shapes

#endif // KILN_DIALECTS_KILN_IR_SHAPES_H
