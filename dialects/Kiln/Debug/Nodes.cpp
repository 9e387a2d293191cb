//===- Nodes.cpp - The model's nodes among the ops ------------------------===//

#include "Kiln/Debug/Nodes.h"

using namespace kiln;

bool kiln::leavesItsNode(Value value) {
  StringRef node = getNodeName(value.getLoc());
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (isa<YieldOp>(user))
      user = user->getParentOp();
    return node.empty() || isa<mlir::func::ReturnOp, WriteOp>(user) ||
           getNodeName(user->getLoc()) != node;
  });
}

bool kiln::onlyMovesElements(Operation *op) {
  return isView(op) || isa<OpaqueOp, ConcatOp, PadOp, GatherOp, SelectOp>(op);
}

std::string kiln::getFilePlace(Location location) {
  auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  if (!place)
    return "";
  return (place.getFilename().getValue() + ":" + Twine(place.getLine()) + ":" +
          Twine(place.getColumn()))
      .str();
}

std::string kiln::describePosition(ArrayRef<int64_t> shape, int64_t index) {
  Shape position(shape.size());
  for (auto [coordinate, size] : llvm::reverse(llvm::zip(position, shape))) {
    coordinate = index % size;
    index /= size;
  }
  return toString(position);
}
