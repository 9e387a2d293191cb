//===- Variables.cpp - State, and gradients by it -------------------------===//

#include "kiln/Builder/Variables.h"

#include "Kiln/IR/Attachment.h"
#include "Kiln/IR/Constants.h"
#include "kiln/Builder/Ops.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace kiln;
using namespace kiln::build;

namespace {
/// Spares a search of the whole module for each new variable. Variables are
/// only added after the last, so this holds for as long as that is `last`.
struct TakenNames {
  std::tuple<const void *, const void *, mlir::StringAttr> last;
  llvm::DenseSet<mlir::StringAttr> names;
};
} // namespace

static mlir::StringAttr getSymbol(Operation &op) {
  return op.getAttrOfType<mlir::StringAttr>(
      mlir::SymbolTable::getSymbolAttrName());
}

static VariableOp declare(mlir::ModuleOp module, StringRef name,
                          TensorType type, mlir::ElementsAttr fill) {
  auto identify = [&](Operation &op) {
    return decltype(TakenNames::last)(module.getBody(), &op, getSymbol(op));
  };
  // Variables go before the entries, in the order of their declaration.
  mlir::Block &body = *module.getBody();
  auto last = llvm::find_if(llvm::reverse(body), llvm::IsaPred<VariableOp>);
  OpBuilder ops(&body, last == body.rend() ? body.begin()
                                           : std::next(last->getIterator()));
  TakenNames &taken = Attachment<TakenNames>::get(module.getContext());
  bool isCurrent = last != body.rend() && taken.last == identify(*last);
  if (!isCurrent)
    taken = {};
  for (Operation &op : llvm::make_range(
           isCurrent ? ops.getInsertionPoint() : body.begin(), body.end()))
    taken.names.insert(getSymbol(op));
  if (last != body.rend())
    taken.last = identify(*last);

  mlir::StringAttr symbol = ops.getStringAttr(name);
  if (Operation *existing = taken.names.insert(symbol).second
                                ? nullptr
                                : module.lookupSymbol(symbol)) {
    auto variable = dyn_cast<VariableOp>(existing);
    if (!variable || variable.getType() != type)
      fail("cannot make a variable called '", name, "', since ",
           variable ? "another variable" : "an entry", " has that name");
    return variable;
  }
  auto variable = VariableOp::create(ops, mlir::NameLoc::get(symbol), name,
                                     type, fill, /*internal=*/bool(fill));
  taken.last = identify(*variable);
  return variable;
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

namespace {
struct Uses {
  SmallVector<Operation *, 1> reads;
  bool isWritten = false, isReadAfterWrite = false;
};
} // namespace

static Expr unify(Builder &builder, StringRef name, const Uses &uses) {
  if (uses.isReadAfterWrite)
    fail("cannot take a gradient by the variable '", name,
         "', which the entry reads after it has written it");
  if (uses.reads.empty())
    return {};

  // An op stays where it is if it can, and none is erased: callers hold values.
  Operation *first = uses.reads.front();
  mlir::Block &body = builder.getEntry().front();
  if (first->getBlock() != &body)
    first->moveBefore(&body.front());
  for (Operation *other : llvm::drop_begin(uses.reads))
    other->replaceAllUsesWith(first);
  return {builder, first->getResult(0)};
}

SmallVector<Expr> build::unifyUses(Builder &builder,
                                   ArrayRef<StringRef> names) {
  DenseMap<StringRef, Uses> all;
  for (StringRef name : names)
    all.try_emplace(name);
  builder.getEntry().walk([&](Operation *op) {
    auto found = all.end();
    if (auto weight = dyn_cast<WeightOp>(op))
      found = all.find(weight.getKey());
    else if (auto read = dyn_cast<ReadOp>(op))
      found = all.find(read.getVariable());
    else if (auto write = dyn_cast<WriteOp>(op))
      found = all.find(write.getVariable());
    if (found == all.end())
      return;
    Uses &uses = found->second;
    if (isa<WriteOp>(op)) {
      uses.isWritten = true;
      uses.isReadAfterWrite |=
          !uses.reads.empty() && sharesLoop(uses.reads.back(), op);
    } else {
      uses.reads.push_back(op);
      uses.isReadAfterWrite |= uses.isWritten && isa<ReadOp>(op);
    }
  });
  return llvm::map_to_vector(
      names, [&](StringRef name) { return unify(builder, name, all[name]); });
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
