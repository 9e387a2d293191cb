//===- KilnOps.cpp - The dialect and its generated ops --------------------===//

#include "Kiln/IR/KilnOps.h"

#include "Kiln/IR/Winograd.h"

using namespace kiln;

#include "Kiln/IR/KilnDialect.cpp.inc"

#define GET_OP_CLASSES
#include "Kiln/IR/KilnOps.cpp.inc"
#define GET_OP_CLASSES
#include "Kiln/IR/WinogradOps.cpp.inc"

void KilnDialect::initialize() {
  registerTypesAndAttributes();
  addOperations<
#define GET_OP_LIST
#include "Kiln/IR/KilnOps.cpp.inc"
      >();
  addOperations<WinogradInputOp, WinogradOutputOp>();
}

StringRef kiln::getNodeName(Location location) {
  auto named = location->findInstanceOf<mlir::NameLoc>();
  return named ? named.getName().getValue() : "";
}
