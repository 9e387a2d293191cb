//===- Sharding.cpp - Makes a loss of a batch that ranks share ------------===//
//
// A graph sees the whole batch in three ways: it combines the rows, it counts
// them, and it numbers them. Batch norm and means do the first two, and random
// numbers the last. So no layer needs a rule of its own.
//
//===----------------------------------------------------------------------===//

#include "Sharding.h"

#include "BatchLayout.h"
#include "Kiln/IR/AllReduce.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/DeadOps.h"
#include "Kiln/IR/Signature.h"

#include "mlir/IR/IRMapping.h"

using namespace kiln;
using namespace kiln::build;
using mlir::func::FuncOp;

namespace {
class Sharder {
public:
  explicit Sharder(FuncOp entry)
      : entry(entry), openDimensions(getSignature(entry).dims), layout(entry),
        ops(entry.getLoc(), entry.getContext()) {}
  void run();

private:
  template <typename Op, typename... Arguments>
  Value emit(Arguments &&...arguments) {
    return Op::create(ops, std::forward<Arguments>(arguments)...).getResult();
  }
  Value fill(Value like, double number) {
    return createSplat(ops, ops.getLoc(), getTensorType(like), number);
  }
  Value convert(Value x, DType type) {
    return getDType(x) == type ? x : emit<ConvertOp>(x, type);
  }
  Value spread(Value scalar, ArrayRef<Dim> shape) {
    return emit<BroadcastOp>(scalar, shape,
                             llvm::to_vector(llvm::seq(std::ssize(shape))));
  }

  Value allReduce(Value x, Combiner combiner = Combiner::Add);
  /// The sum of `size` over all ranks, or the lower ones.
  Value addUp(Dim size, bool lower = false);
  /// What `size` is for the whole batch. With `alike`, what it would be if the
  /// other ranks' rows were as long as this one's.
  Value getWhole(Dim size, bool alike = false);
  Value getWhole(const DimAtom *atom, bool alike);
  Value renumber(IotaOp op);
  /// `x` on the first rank, and zeros on the others.
  Value keepOnFirst(Value x);

  Dim getBatch() const { return Dim::symbol(layout.getSymbols().front()); }
  /// How many neighbours along the batch of `tensor` are of one row.
  Dim getRowLength(Value tensor) const {
    return floorDiv(*layout.getSizeOfRow(tensor), layout.getRounds(tensor));
  }
  /// The row that each of `positions` along the batch of `tensor` is in.
  Value getRows(Value positions, Value tensor);
  /// Where they would be in the whole batch, if all rows were as long.
  Value locateInWhole(Value positions, Value tensor);
  void copyForWholeBatch(Operation *op);
  void checkLookup(Operation *op);

  Value rewrite(Operation *op);
  void rewriteCustomGradient(CustomGradientOp op);
  void takeShare(mlir::OpOperand &loss);

  FuncOp entry;
  SmallVector<std::string> openDimensions;
  BatchLayout layout;
  mlir::ImplicitLocOpBuilder ops;
  /// For this rank's indices of rows, those that one process would compute.
  mlir::IRMapping inWholeBatch;
};
} // namespace

Value Sharder::allReduce(Value x, Combiner combiner) {
  if (Dim count = product(getShape(x)); !count.isConstant()) {
    Value own = emit<SizeOp>(count);
    Value most = emit<AllReduceOp>(Combiner::Max, own);
    CheckOp::create(ops, emit<CompareOp>(Predicate::EQ, own, most),
                    "the ranks combine tensors of {0} and {1} elements; only "
                    "the size of the batch may differ from rank to rank",
                    ValueRange{own, most});
  }
  DType type = getDType(x);
  Value wide =
      convert(x, isFloat(type) ? std::max(type, DType::F32) : DType::I64);
  return convert(emit<AllReduceOp>(combiner, wide), type);
}

Value Sharder::addUp(Dim size, bool lower) {
  // At the start, the exchange has ended long before it is needed.
  OpBuilder::InsertionGuard guard(ops);
  SmallVector<StringRef> symbols;
  size.collectSymbols(symbols);
  if (llvm::all_of(symbols, [&](StringRef symbol) {
        return llvm::is_contained(openDimensions, symbol);
      }))
    ops.setInsertionPointToStart(&entry.front());
  return emit<AllReduceOp>(Combiner::Add, emit<SizeOp>(size), lower);
}

Value Sharder::getWhole(const DimAtom *atom, bool alike) {
  if (atom->kind == DimAtom::Kind::Symbol)
    return addUp(Dim::fromAtom(atom));
  Value a = getWhole(atom->lhs, alike), b = getWhole(atom->rhs, alike);
  if (atom->kind != DimAtom::Kind::FloorDiv)
    return atom->kind == DimAtom::Kind::Min ? emit<MinOp>(a, b)
                                            : emit<MaxOp>(a, b);
  // Taking off the remainder that has the sign of `b` rounds down.
  Value rest = emit<RemOp>(emit<AddOp>(emit<RemOp>(a, b), b), b);
  return emit<DivOp>(emit<SubOp>(a, rest), b);
}

Value Sharder::getWhole(Dim size, bool alike) {
  Value total = emit<SizeOp>(Dim(size.getConstantTerm()));
  for (const DimTerm &term : size.getTerms()) {
    // A product with the batch in it once is the sum of the ranks' own, even if
    // their sequences differ in length.
    Dim linear = term.coefficient;
    SmallVector<const DimAtom *> others;
    for (const DimAtom *atom : term.factors) {
      Dim factor = Dim::fromAtom(atom);
      if (!layout.mentionsBatch(factor) ||
          (!alike && factor.asSymbol() && !layout.mentionsBatch(linear)))
        linear = linear * factor;
      else
        others.push_back(atom);
    }
    Value part =
        layout.mentionsBatch(linear) ? addUp(linear) : emit<SizeOp>(linear);
    for (const DimAtom *atom : others)
      part = emit<MulOp>(part, getWhole(atom, alike));
    total = emit<AddOp>(total, part);
  }
  return total;
}

/// The positions that this rank's elements have among those of all.
Value Sharder::renumber(IotaOp op) {
  Dim size = getShape(op).front(), rounds = layout.getRounds(op);
  Dim length = *exactDiv(size, rounds);
  Value offsets = spread(addUp(length, /*lower=*/true), rounds);
  if (rounds != 1) {
    Value others = emit<SubOp>(addUp(length), emit<SizeOp>(length));
    offsets = emit<AddOp>(
        offsets, emit<MulOp>(emit<IotaOp>(rounds), spread(others, rounds)));
  }
  offsets = emit<BroadcastOp>(offsets, Shape{rounds, length},
                              SmallVector<int64_t>{1});
  return emit<AddOp>(emit<IotaOp>(size), emit<ReshapeOp>(offsets, Shape{size}));
}

Value Sharder::keepOnFirst(Value x) {
  Value rank = addUp(1, /*lower=*/true);
  Value isFirst = emit<CompareOp>(Predicate::EQ, rank, fill(rank, 0));
  return emit<SelectOp>(spread(isFirst, getShape(x)), x, fill(x, 0));
}

Value Sharder::getRows(Value positions, Value tensor) {
  auto everywhere = [&](Dim size) {
    return spread(emit<SizeOp>(size), getShape(positions));
  };
  return emit<RemOp>(emit<DivOp>(positions, everywhere(getRowLength(tensor))),
                     everywhere(getBatch()));
}

Value Sharder::locateInWhole(Value positions, Value tensor) {
  auto everywhere = [&](Value scalar) {
    return spread(scalar, getShape(positions));
  };
  Value length = everywhere(emit<SizeOp>(getRowLength(tensor)));
  Value rowsBefore = everywhere(addUp(getBatch(), /*lower=*/true));
  if (layout.getRounds(tensor) != 1) {
    Value own = everywhere(emit<SizeOp>(getBatch()));
    Value round = emit<DivOp>(positions, emit<MulOp>(length, own));
    Value others = emit<SubOp>(everywhere(addUp(getBatch())), own);
    rowsBefore = emit<AddOp>(rowsBefore, emit<MulOp>(round, others));
  }
  return emit<AddOp>(positions, emit<MulOp>(rowsBefore, length));
}

void Sharder::copyForWholeBatch(Operation *op) {
  ops.setInsertionPointAfter(op);
  ops.setLoc(op->getLoc());
  if (auto size = dyn_cast<SizeOp>(op))
    inWholeBatch.map(size.getResult(),
                     getWhole(size.getValue(), /*alike=*/true));
  else if (auto iota = dyn_cast<IotaOp>(op))
    inWholeBatch.map(iota.getResult(), locateInWhole(iota, iota));
  else
    ops.clone(*op, inWholeBatch);
}

/// Indices count this rank's rows. That is right only if each stays in its own
/// row, and finds the element that it would in the whole batch.
void Sharder::checkLookup(Operation *op) {
  ops.setInsertionPoint(op);
  ops.setLoc(op->getLoc());
  Value indices = op->getOperand(1);
  ArrayRef<Dim> shape = getShape(indices);
  auto axes = llvm::to_vector(llvm::seq(std::ssize(shape))), others = axes;
  int64_t axis = *layout.findAxis(indices);
  others.erase(others.begin() + axis);
  Value own = emit<BroadcastOp>(emit<IotaOp>(shape[axis]), shape, others);
  Value holds = emit<CompareOp>(Predicate::EQ, getRows(own, indices),
                                getRows(indices, op->getOperand(0)));
  Value whole = inWholeBatch.lookup(indices);
  holds = emit<AndOp>(
      holds, emit<CompareOp>(Predicate::EQ, whole,
                             locateInWhole(indices, op->getOperand(0))));
  // A scatter passes over these.
  if (isa<ScatterOp>(op))
    holds = emit<OrOp>(holds, emit<CompareOp>(Predicate::LT,
                                              emit<MaxOp>(indices, whole),
                                              fill(indices, 0)));
  CheckOp::create(ops, emit<ReduceOp>(Combiner::Min, holds, axes),
                  "one row of the batch indexes another, or its number decides "
                  "what is taken from it, which a shard cannot follow; train "
                  "this model without --distributed",
                  ValueRange());
}

/// Returns what replaces the result of `op`, or null.
Value Sharder::rewrite(Operation *op) {
  if (layout.isLocal(op))
    return {};
  if (auto size = dyn_cast<SizeOp>(op))
    return layout.mentionsBatch(size.getValue()) ? getWhole(size.getValue())
                                                 : Value();
  if (auto iota = dyn_cast<IotaOp>(op))
    return layout.isSharded(iota) ? renumber(iota) : Value();
  if (!layout.combinesRows(op))
    return {};
  auto reduce = dyn_cast<ReduceOp>(op);
  return allReduce(ops.clone(*op)->getResult(0),
                   reduce ? reduce.getCombiner() : Combiner::Add);
}

/// The gradient of a tensor that all ranks have is in shares, but the body now
/// works on whole ones.
void Sharder::rewriteCustomGradient(CustomGradientOp op) {
  mlir::Block &body = op.getRegion().front();
  ops.setInsertionPointToStart(&body);
  for (Value seed : body.getArguments()) {
    if (layout.isSharded(seed))
      continue;
    SmallVector<mlir::OpOperand *> uses(
        llvm::make_pointer_range(seed.getUses()));
    Value whole = allReduce(seed);
    for (mlir::OpOperand *use : uses)
      use->set(whole);
  }
  ops.setInsertionPoint(body.getTerminator());
  for (mlir::OpOperand &gradient : body.getTerminator()->getOpOperands())
    if (!layout.isSharded(gradient.get()))
      gradient.set(keepOnFirst(gradient.get()));
}

/// The operands that `op` is linear in, taken together.
static MutableArrayRef<mlir::OpOperand> getLinearOperands(Operation *op) {
  MutableArrayRef<mlir::OpOperand> all = op->getOpOperands();
  auto reduce = dyn_cast<ReduceOp>(op);
  if (isView(op) || isa<NegOp, AddOp, SubOp>(op) ||
      (reduce && reduce.getCombiner() == Combiner::Add) ||
      (isa<ConvertOp>(op) && isFloat(getDType(op->getOperand(0)))))
    return all;
  if (isa<MulOp>(op) && llvm::isa_and_present<ConstantOp, WeightOp>(
                            op->getOperand(0).getDefiningOp()))
    return all.drop_front();
  return all.take_front(isa<MulOp, DivOp>(op) ? 1 : 0);
}

/// The first rank could take the whole loss as its share. But where the loss is
/// linear in a sum over the ranks, each can keep its own part of that sum, and
/// start its backward pass without waiting for the others.
void Sharder::takeShare(mlir::OpOperand &loss) {
  SmallVector<mlir::OpOperand *> pending = {&loss};
  while (!pending.empty()) {
    mlir::OpOperand *use = pending.pop_back_val();
    Value whole = use->get();
    Operation *op = whole.getDefiningOp();
    if (auto sum = llvm::dyn_cast_or_null<AllReduceOp>(op);
        sum && sum.getCombiner() == Combiner::Add) {
      use->set(sum.getInput());
    } else if (op && whole.hasOneUse() && !getLinearOperands(op).empty()) {
      llvm::append_range(pending,
                         llvm::make_pointer_range(getLinearOperands(op)));
    } else {
      ops.setInsertionPoint(use->getOwner());
      ops.setLoc(whole.getLoc());
      use->set(keepOnFirst(whole));
    }
  }
}

void Sharder::run() {
  SmallVector<Operation *> all;
  entry.getBody().walk([&](Operation *op) { all.push_back(op); });
  for (Operation *op : all)
    if (layout.followsRowNumbers(op))
      copyForWholeBatch(op);
  for (Operation *lookup : layout.getLookups())
    checkLookup(lookup);
  for (Operation *op : all) {
    ops.setInsertionPoint(op);
    ops.setLoc(op->getLoc());
    if (auto custom = dyn_cast<CustomGradientOp>(op))
      rewriteCustomGradient(custom);
    else if (Value replacement = rewrite(op))
      op->getResult(0).replaceAllUsesWith(replacement);
  }
  eraseDeadOps(entry);
  takeShare(entry.front().getTerminator()->getOpOperand(0));

  ops.setInsertionPointToStart(&entry.front());
  Dim batch = getBatch();
  for (StringRef symbol : layout.getSymbols().drop_front())
    RequireOp::create(ops, entry.getLoc(), batch, Predicate::EQ,
                      Dim::symbol(symbol),
                      "a distributed step needs the batch as the first axis of "
                      "each input, but they have {0} and {1} rows",
                      Shape{batch, Dim::symbol(symbol)});
}

void build::shardBatch(FuncOp entry) { Sharder(entry).run(); }
