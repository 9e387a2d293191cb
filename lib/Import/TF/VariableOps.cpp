//===- VariableOps.cpp - Ref and resource variables -----------------------===//

#include "SliceOps.h"
#include "Walk.h"
#include "kiln/Builder/Arrays.h"

#include "llvm/ADT/StringSwitch.h"

namespace kiln::tf {

TF_IMPORTER(TensorScatterUpdate);
TF_IMPORTER(TensorScatterAdd);
TF_IMPORTER(TensorScatterSub);
TF_IMPORTER(TensorScatterMax);
TF_IMPORTER(TensorScatterMin);

TF_IMPORTER(Variable) {
  Site &site = node.getSite();
  const Variable *variable = site.walk.model.findVariable(*site.vertex.source);
  if (!variable)
    fail("the node does not say which variable it is");
  return makeObject(
      {.kind = node.getOp() == "VarHandleOp" ? Object::Handle : Object::Ref,
       .variable = variable});
}

static const Variable &getVariable(Node &node) {
  const Binding &value = node.getBinding(0);
  if (!value.object || !value.object->variable)
    fail("input 0 must be a variable, but is ", describeKind(value));
  return *value.object->variable;
}

/// Writes the variable, and gives its ref for an op that has an output.
static Binding update(Node &node, Expr value) {
  node.writeVariable(0, value);
  return node.getBinding(0);
}

TF_IMPORTER(ReadVariableOp) { return node.readVariable(0); }

TF_IMPORTER(IsVariableInitialized) {
  return node.getSite().walk.isInitialized(getVariable(node));
}

TF_IMPORTER(Assign) {
  node.getSite().walk.initialize(getVariable(node));
  return update(node, node.input(1));
}

TF_IMPORTER(AssignAdd) {
  Expr old = node.readVariable(0);
  Expr change = conform(node.input(1), old.getShape(), "the change");
  return update(node, node.getOp().starts_with("AssignAdd") ? old + change
                                                            : old - change);
}

TF_IMPORTER(CountUpTo) {
  Expr old = node.readVariable(0);
  int64_t limit = node.getInt("limit");
  node.getBuilder().check(
      toScalar(old, "the variable") < limit,
      Message("the count has reached its limit of ", limit));
  node.writeVariable(0, old + 1);
  return old;
}

TF_IMPORTER(ResourceGather) {
  Expr x = node.readVariable(0), indices = node.input(1);
  int64_t batchRank = node.getInt("batch_dims");
  if (batchRank < 0)
    batchRank += indices.getRank();
  if (batchRank < 0 || batchRank > indices.getRank())
    fail("indices of shape ", indices.getShape(), " cannot have ", batchRank,
         " batch axes");
  indices = checkIndices(indices, x.getDim(batchRank), /*allowNegative=*/false);
  return lookUp(x, indices, batchRank, batchRank);
}

TF_IMPORTER(Scatter) {
  Expr x = node.readVariable(0), updates = node.input(2);
  Expr indices =
      checkIndices(node.input(1), x.getDim(0), /*allowNegative=*/false);
  Shape shape(indices.getShape());
  llvm::append_range(shape, x.getShape().drop_front());
  updates = updates.getRank() == 0 ? broadcastTo(updates, shape)
                                   : conform(updates, shape, "the updates");

  StringRef action = node.getOp().rsplit("Scatter").second;
  if (action == "Div") {
    Expr ones = node.getBuilder().splat(x.getShape(), x.getDType(), 1);
    checkDivisor(updates, product(shape));
    return update(node,
                  x / scatterAt(ones, indices, updates, 0, Combiner::Mul));
  }
  auto combiner = llvm::StringSwitch<std::optional<Combiner>>(action)
                      .Cases({"Add", "Sub"}, Combiner::Add)
                      .Case("Mul", Combiner::Mul)
                      .Case("Max", Combiner::Max)
                      .Case("Min", Combiner::Min)
                      .Default(std::nullopt);
  return update(
      node,
      scatterAt(x, indices, action == "Sub" ? -updates : updates, 0, combiner));
}

TF_IMPORTER(ScatterNdIntoVariable) {
  auto *import = llvm::StringSwitch<Binding (*)(Node &)>(
                     node.getOp().rsplit("ScatterNd").second)
                     .Case("Add", importTensorScatterAdd)
                     .Case("Sub", importTensorScatterSub)
                     .Case("Max", importTensorScatterMax)
                     .Case("Min", importTensorScatterMin)
                     .Default(importTensorScatterUpdate);
  return update(node, import(node).tensor);
}

TF_IMPORTER(StridedSliceAssign) {
  Expr x = node.readVariable(0);
  return update(node, updateStridedSlice(node, x, node.input(4)));
}

} // namespace kiln::tf
