//===- Suppress.cpp - Non-maximum suppression -----------------------------===//

#include "Kiln/IR/Suppress.h"

using namespace kiln;

#define GET_OP_CLASSES
#include "Kiln/IR/SuppressOps.cpp.inc"

LogicalResult SuppressOp::verify() {
  ArrayRef<Dim> rows = getShape(getScores());
  if (rows.size() != 3 || getShape(getEligible()) != rows ||
      getShape(getResult()) != rows)
    return emitOpError(
        "needs scores, a mask and a result of one shape, of rank 3");
  if (Shape(getShape(getBoxes())) != Shape{rows[0], rows[2], 4})
    return emitOpError("needs boxes of shape [g, n, 4] for scores of shape "
                       "[g, c, n]");
  if (getRank(getOverlap()) != 0 || getRank(getLimit()) != 0)
    return emitOpError("needs scalars for the overlap and the limit");
  return success();
}
