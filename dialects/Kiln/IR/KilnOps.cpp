//===- KilnOps.cpp - The generated ops of KilnOps.td ----------------------===//
//
// This file takes over a minute to compile, so nothing else goes in it. Ops
// with a header of their own are registered in KilnDialect.cpp.
//
//===----------------------------------------------------------------------===//

#include "Kiln/IR/KilnOps.h"

#include "Kiln/IR/Registration.h"

using namespace kiln;

#define GET_OP_CLASSES
#include "Kiln/IR/KilnOps.cpp.inc"

template <typename... Ops>
static void insertOps(mlir::Dialect &dialect) {
  (mlir::RegisteredOperationName::insert<Ops>(dialect), ...);
}

void kiln::registerCommonOps(mlir::Dialect &dialect) {
  insertOps<
#define GET_OP_LIST
#include "Kiln/IR/KilnOps.cpp.inc"
      >(dialect);
}
