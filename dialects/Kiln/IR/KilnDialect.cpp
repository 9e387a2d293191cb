//===- KilnDialect.cpp - The dialect and its rarer ops --------------------===//

#include "Kiln/IR/AllReduce.h"
#include "Kiln/IR/BlockWeights.h"
#include "Kiln/IR/Extern.h"
#include "Kiln/IR/Quantization.h"
#include "Kiln/IR/Registration.h"
#include "Kiln/IR/Suppress.h"
#include "Kiln/IR/Winograd.h"

using namespace kiln;

#include "Kiln/IR/KilnDialect.cpp.inc"

#define GET_OP_CLASSES
#include "Kiln/IR/WinogradOps.cpp.inc"

void KilnDialect::initialize() {
  registerTypesAndAttributes();
  registerCommonOps(*this);
  addOperations<AllReduceOp, ExternOp, SuppressOp>();
  addOperations<QuantizeOp, DequantizeOp>();
  addOperations<DequantizeBlocksOp, WinogradInputOp, WinogradOutputOp>();
}

StringRef kiln::getNodeName(Location location) {
  auto named = location->findInstanceOf<mlir::NameLoc>();
  return named ? named.getName().getValue() : "";
}
