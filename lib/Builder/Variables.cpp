//===- Variables.cpp - State, and gradients by it -------------------------===//

#include "kiln/Builder/Variables.h"

#include "Kiln/IR/Constants.h"
#include "kiln/Builder/Ops.h"

using namespace kiln;
using namespace kiln::build;

static VariableOp declare(mlir::ModuleOp module, StringRef name,
                          TensorType type, mlir::ElementsAttr fill) {
  if (Operation *existing = module.lookupSymbol(name)) {
    auto variable = dyn_cast<VariableOp>(existing);
    if (!variable || variable.getType() != type)
      fail("cannot make a variable called '", name, "', since ",
           variable ? "another variable" : "an entry", " has that name");
    return variable;
  }
  // Variables go before the entries, in the order of their declaration.
  auto ops = OpBuilder::atBlockEnd(module.getBody());
  while (ops.getInsertionPoint() != module.getBody()->begin() &&
         !isa<VariableOp>(*std::prev(ops.getInsertionPoint())))
    ops.setInsertionPoint(&*std::prev(ops.getInsertionPoint()));
  return VariableOp::create(ops, mlir::NameLoc::get(ops.getStringAttr(name)),
                            name, type, fill, /*internal=*/bool(fill));
}

VariableOp build::declareVariable(mlir::ModuleOp module, StringRef name,
                                  TensorType type) {
  return declare(module, name, type, nullptr);
}

VariableOp build::declareInternal(mlir::ModuleOp module, StringRef name,
                                  ArrayRef<Dim> shape, const Tensor &scalar) {
  MLIRContext *context = module.getContext();
  return declare(module, name, getTensorType(context, scalar).withShape(shape),
                 toAttribute(context, scalar));
}

Expr build::read(Builder &builder, VariableOp variable) {
  return builder.create<ReadOp>(variable.getType(), variable.getName());
}

void build::write(VariableOp variable, Expr value) {
  TensorType type = variable.getType();
  if (value.getDType() != type.getDType())
    fail("the variable '", variable.getName(), "' has type ", type.getDType(),
         ", but its new value has ", value.getDType());
  value = conform(value, type.getShape(),
                  "the new value of '" + variable.getName() + "'");
  value.getBuilder().insert<WriteOp>(variable.getName(), value.getValue());
}

/// Whether `read`, which comes before `write`, can also run after it.
static bool sharesLoop(Operation *read, Operation *write) {
  for (Operation *op = write; op; op = op->getParentOp())
    if (isa<WhileOp, ScanOp>(op) && op->isAncestor(read))
      return true;
  return false;
}

Expr build::unifyUses(Builder &builder, StringRef name) {
  SmallVector<Operation *> uses;
  bool isWritten = false, isReadAfterWrite = false;
  builder.getEntry().walk([&](Operation *op) {
    if (auto weight = dyn_cast<WeightOp>(op);
        weight && weight.getKey() == name) {
      uses.push_back(op);
    } else if (auto read = dyn_cast<ReadOp>(op);
               read && read.getVariable() == name) {
      uses.push_back(op);
      isReadAfterWrite |= isWritten;
    } else if (auto write = dyn_cast<WriteOp>(op);
               write && write.getVariable() == name) {
      isWritten = true;
      isReadAfterWrite |= !uses.empty() && sharesLoop(uses.back(), op);
    }
  });
  if (isReadAfterWrite)
    fail("cannot take a gradient by the variable '", name,
         "', which the entry reads after it has written it");
  if (uses.empty())
    return {};

  // An op stays where it is if it can, and none is erased: callers hold values.
  Operation *first = uses.front();
  mlir::Block &body = builder.getEntry().front();
  if (first->getBlock() != &body)
    first->moveBefore(&body.front());
  for (Operation *other : llvm::drop_begin(uses))
    other->replaceAllUsesWith(first);
  return {builder, first->getResult(0)};
}

SmallVector<Expr> build::gradient(Expr output, ArrayRef<Expr> inputs) {
  Builder &builder = output.getBuilder();
  SmallVector<Value> values(inputs);
  for (Expr tensor : llvm::concat<const Expr>(ArrayRef(output), inputs))
    if (!isFloat(tensor.getDType()))
      fail("a gradient is of and by floating-point tensors, not ",
           tensor.getDType());
  Value seed = builder.splat(output.getShape(), output.getDType(), 1);
  auto op = builder.insert<GradientOp>(mlir::TypeRange(ValueRange(values)),
                                       ValueRange(output.getValue()),
                                       ValueRange(seed), ValueRange(values));
  SmallVector<Expr> results;
  for (Value result : op.getResults())
    results.emplace_back(builder, result);
  return results;
}
