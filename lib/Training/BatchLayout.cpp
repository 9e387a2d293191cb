//===- BatchLayout.cpp - Where the rows of a batch are in each tensor -----===//

#include "BatchLayout.h"

#include "Kiln/IR/AllReduce.h"
#include "Kiln/IR/Signature.h"
#include "kiln/Builder/Message.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace kiln;
using namespace kiln::build;
using mlir::func::FuncOp;

[[noreturn]] static void refuse(Operation *op) {
  fail("--distributed: node '", getNodeName(op->getLoc()),
       "' mixes the rows of the batch in a ", op->getName().stripDialect(),
       ", so ranks that each have some of them would not compute what one "
       "process does; only sums, means, minima and maxima can go across rows, "
       "so leave rows out of a loss by multiplying with a mask, or by an "
       "ignored label");
}

BatchLayout::BatchLayout(FuncOp entry) {
  for (Value input : entry.getArguments())
    if (auto symbol =
            getRank(input) > 0 ? getShape(input)[0].asSymbol() : std::nullopt;
        symbol && !llvm::is_contained(symbols, *symbol))
      symbols.push_back(*symbol);
  if (symbols.empty())
    fail("--distributed: no input has an open first axis, which is the batch "
         "that ranks share; export the model with that axis open, and do not "
         "fix it with --dim");
  for (auto [input, spec] :
       llvm::zip(entry.getArguments(), getSignature(entry).inputs))
    if (isSharded(input) && (findAxis(input) != 0 || !getSizeOfRow(input)))
      fail("--distributed: input '", spec.name, "' has shape ", getShape(input),
           ", but the batch must be only its first axis");

  findCheckedOnly(entry);
  findRowIndices(entry);
  entry.getBody().walk([&](Operation *op) { visit(op); });
  findRounds();
}

bool BatchLayout::mentionsBatch(Dim size) const {
  SmallVector<StringRef> used;
  size.collectSymbols(used);
  return llvm::any_of(
      used, [&](StringRef name) { return llvm::is_contained(symbols, name); });
}

std::optional<int64_t> BatchLayout::findAxis(Value tensor) const {
  for (auto [axis, size] : llvm::enumerate(getShape(tensor)))
    if (mentionsBatch(size))
      return int64_t(axis);
  return std::nullopt;
}

std::optional<Dim> BatchLayout::getSizeOfRow(Value tensor) const {
  ArrayRef<Dim> rest = getShape(tensor).drop_front(*findAxis(tensor));
  if (llvm::any_of(rest.drop_front(), [&](Dim n) { return mentionsBatch(n); }))
    return std::nullopt;
  for (StringRef symbol : symbols)
    if (std::optional<Dim> size = exactDiv(rest.front(), Dim::symbol(symbol));
        size && !mentionsBatch(*size))
      return size;
  return std::nullopt;
}

bool BatchLayout::combinesRows(Operation *op) const {
  return isa<ReduceOp, DotOp>(op) && isSharded(op->getOperand(0)) &&
         !isSharded(op->getResult(0));
}

bool BatchLayout::isLocal(Operation *op) const {
  auto reduce = dyn_cast<ReduceOp>(op);
  return (isa<IotaOp, SizeOp>(op) && followsRowNumbers(op)) ||
         (reduce && checkedOnly.contains(op) &&
          reduce.getCombiner() != Combiner::Add);
}

void BatchLayout::findCheckedOnly(FuncOp entry) {
  entry->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>(
      [&](Operation *op) {
        if (isa<CheckOp>(op) ||
            (!op->use_empty() && op->getNumRegions() == 0 &&
             llvm::all_of(op->getUsers(), [&](Operation *user) {
               return checkedOnly.contains(user);
             })))
          checkedOnly.insert(op);
      });
}

//===----------------------------------------------------------------------===//
// Indices of rows, as in x[arange(batch), labels]
//===----------------------------------------------------------------------===//

/// Whether `op` is a gather or scatter along the batch.
bool BatchLayout::indexesRows(Operation *op) const {
  if (auto gather = dyn_cast<GatherOp>(op))
    return findAxis(gather.getInput()) == gather.getAxis();
  auto scatter = dyn_cast<ScatterOp>(op);
  return scatter && findAxis(scatter.getInput()) == scatter.getAxis();
}

/// Whether `op` is one of those that turn a row's number into an index of its
/// elements. A subtraction or remainder would give those of another row.
static bool isIndexArithmetic(Operation *op) {
  return op && !isFloat(getDType(op->getResult(0))) &&
         (isView(op) || isa<IotaOp, SizeOp, ConvertOp, AddOp, MulOp, CompareOp,
                            SelectOp, ConcatOp, ReduceOp>(op));
}

void BatchLayout::findRowIndices(FuncOp entry) {
  entry.walk([&](Operation *op) {
    if (indexesRows(op) && !checkedOnly.contains(op))
      lookups.push_back(op);
  });
  llvm::DenseSet<Operation *> arithmetic;
  SmallVector<Value> pending;
  for (Operation *lookup : lookups)
    pending.push_back(lookup->getOperand(1));
  while (!pending.empty())
    if (Operation *op = pending.pop_back_val().getDefiningOp();
        isIndexArithmetic(op) && arithmetic.insert(op).second)
      llvm::append_range(pending, op->getOperands());

  // What follows from this rank's own count of rows must only be such an index.
  llvm::DenseSet<Operation *> counting;
  entry.walk([&](Operation *op) {
    auto size = dyn_cast<SizeOp>(op);
    if (arithmetic.contains(op) &&
        (size ? mentionsBatch(size.getValue())
              : isa<IotaOp>(op) && isSharded(op->getResult(0)))) {
      differing.insert(op);
      if (!size)
        counting.insert(op);
    }
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      Operation *source = operand.get().getDefiningOp();
      if (!differing.contains(source) || checkedOnly.contains(op) ||
          (indexesRows(op) && operand.getOperandNumber() == 1))
        continue;
      if (!arithmetic.contains(op) || combinesRows(op))
        refuse(op);
      differing.insert(op);
      if (counting.contains(source))
        counting.insert(op);
    }
  });
  for (Operation *lookup : lookups)
    if (Value indices = lookup->getOperand(1);
        !counting.contains(indices.getDefiningOp()) || !isSharded(indices))
      refuse(lookup);
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// Whether the axes that `op` works along are not the batch's.
bool BatchLayout::keepsRowsApart(Operation *op) const {
  std::optional<int64_t> axis =
      op->getNumOperands() > 0 ? findAxis(op->getOperand(0)) : std::nullopt;
  auto isFree = [&](ArrayRef<Dim> sizes) {
    return llvm::none_of(sizes, [&](Dim size) { return mentionsBatch(size); });
  };
  auto keepsSize = [&](Value result) {
    return findAxis(result) == axis &&
           (!axis ||
            getShape(result)[*axis] == getShape(op->getOperand(0))[*axis]);
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](SliceOp slice) {
        return isFree(slice.getStarts()) && keepsSize(slice) &&
               (!axis || slice.getSteps()[*axis] == 1);
      })
      .Case([&](PadOp pad) {
        return isFree(pad.getLow()) && isFree(pad.getHigh()) && keepsSize(pad);
      })
      .Case([&](ReshapeOp reshape) {
        return isSharded(reshape) == axis.has_value();
      })
      .Case<ConcatOp, CumulateOp, BatchNormOp>([&](auto along) {
        return findAxis(along.getResult()) != along.getAxis();
      })
      .Case<SoftmaxOp, LogSoftmaxOp, LayerNormOp>([&](auto along) {
        return !axis || !llvm::is_contained(along.getAxes(), *axis);
      })
      .Case([&](ArgSortOp sort) { return axis != getRank(sort) - 1; })
      .Case([&](ConvOp conv) {
        return axis.value_or(0) == 0 && !isSharded(conv.getFilter());
      })
      .Case([&](PoolOp) { return axis.value_or(0) == 0; })
      .Case([&](AttentionOp attention) {
        return isFree(getShape(attention.getKey()).take_back(2));
      })
      .Case([&](ScanOp scan) { return !mentionsBatch(scan.getLength()); })
      // A derivative by or of what all ranks have would be only a share.
      .Case<GradientOp, TangentOp>([&](auto) {
        return llvm::all_of(op->getOperands(),
                            [&](Value operand) { return isSharded(operand); });
      })
      .Default(true);
}

void BatchLayout::link(Operation *op, Value a, Value b) {
  if (isSharded(a) != isSharded(b))
    refuse(op);
  // The rows of a splat are in every order.
  if (!isSharded(a) || a.getDefiningOp<ConstantOp>() ||
      b.getDefiningOp<ConstantOp>())
    return;
  links[a].push_back({b, op});
  links[b].push_back({a, op});
}

void BatchLayout::visitRegions(Operation *op) {
  auto linkEach = [&](ValueRange some, ValueRange others) {
    for (auto [a, b] : llvm::zip(some, others))
      link(op, a, b);
  };
  for (mlir::Region &region : op->getRegions()) {
    ValueRange arguments = region.getArguments(),
               yielded = region.front().getTerminator()->getOperands();
    if (auto custom = dyn_cast<CustomGradientOp>(op)) {
      linkEach(custom.getValues(), op->getResults());
      linkEach(arguments, op->getResults());
      linkEach(yielded, custom.getInputs());
    } else if (auto loop = dyn_cast<WhileOp>(op)) {
      linkEach(loop.getInits(), arguments);
      linkEach(arguments, op->getResults());
      linkEach(yielded.drop_front(), op->getResults());
    } else {
      linkEach(yielded, op->getResults());
    }
    if (auto scan = dyn_cast<ScanOp>(op)) {
      linkEach(op->getOperands(), arguments);
      linkEach(arguments.take_front(scan.getInits().size()), op->getResults());
    }
  }
}

void BatchLayout::visit(Operation *op) {
  if (checkedOnly.contains(op))
    return;
  if (isa<AllReduceOp>(op))
    fail("--distributed: the model has a kiln.all_reduce of its own; compile "
         "the graph from before it had a training step");
  for (Value result : op->getResults())
    if (isSharded(result) && !getSizeOfRow(result))
      refuse(op);
  if (!keepsRowsApart(op))
    refuse(op);
  if (op->getNumRegions() > 0)
    return visitRegions(op);
  if (combinesRows(op)) {
    if (auto reduce = dyn_cast<ReduceOp>(op);
        reduce && reduce.getCombiner() == Combiner::Mul)
      refuse(op);
    if (isa<DotOp>(op))
      link(op, op->getOperand(0), op->getOperand(1));
  } else if (indexesRows(op) && isa<GatherOp>(op)) {
    link(op, op->getOperand(1), op->getResult(0));
  } else if (indexesRows(op)) {
    link(op, op->getOperand(0), op->getResult(0));
    link(op, op->getOperand(1), op->getOperand(2));
  } else {
    for (Value operand : op->getOperands())
      if (isSharded(operand))
        for (Value result : op->getResults())
          link(op, operand, result);
  }
}

/// Spreads out from the tensors that have the batch as a whole axis.
void BatchLayout::findRounds() {
  SmallVector<Value> pending;
  for (Value tensor : llvm::make_first_range(links))
    if (getSizeOfRow(tensor) == Dim(1)) {
      rounds[tensor] = 1;
      pending.push_back(tensor);
    }
  auto countBefore = [&](Value tensor) {
    return product(getShape(tensor).take_front(*findAxis(tensor)));
  };
  while (!pending.empty()) {
    Value tensor = pending.pop_back_val();
    for (auto [other, op] : links[tensor]) {
      std::optional<Dim> count = rounds[tensor];
      if (isa<ReshapeOp>(op))
        count = exactDiv(*count * countBefore(tensor), countBefore(other));
      std::optional<Dim> size = getSizeOfRow(other);
      if (!count || !size || !exactDiv(*size, *count))
        refuse(op);
      auto [known, isNew] = rounds.try_emplace(other, *count);
      if (known->second != *count)
        refuse(op);
      if (isNew)
        pending.push_back(other);
    }
  }
}
