//===- AllReduce.cpp - Combining tensors across ranks ---------------------===//

#include "Kiln/IR/AllReduce.h"

using namespace kiln;

#define GET_OP_CLASSES
#include "Kiln/IR/AllReduceOps.cpp.inc"

LogicalResult AllReduceOp::verify() {
  DType type = getDType(getInput());
  if (type != DType::F32 && type != DType::F64 && type != DType::I64)
    return emitOpError("takes f32, f64 or i64, not ") << getName(type);
  if (getCombiner() == Combiner::Mul)
    return emitOpError("combines by add, max or min");
  if (getLower() && (getCombiner() != Combiner::Add || type != DType::I64))
    return emitOpError("can take only the lower ranks in a sum of i64");
  return success();
}
