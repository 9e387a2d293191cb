//===- ControlFlowRules.cpp - Gradients of ops with regions ---------------===//
//
// Nothing inside a region is kept. The backward branch or trip runs a copy of
// the forward one, and then sweeps back over that copy. So a loop stores only
// its carried values, and sizes that a region defines never have to leave it.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Autodiff/Activity.h"
#include "Kiln/Autodiff/Rules.h"
#include "Kiln/IR/Refusal.h"
#include "Kiln/IR/Symbols.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace kiln;
using namespace kiln::autodiff;
using mlir::Block;
using mlir::Region;
using Values = SmallVector<Value>;

static SmallVector<mlir::Type> getTypes(ValueRange values) {
  return llvm::to_vector(values.getTypes());
}

static llvm::SetVector<Value> getCaptured(MutableArrayRef<Region> regions) {
  llvm::SetVector<Value> captured;
  mlir::getUsedValuesDefinedAbove(regions, captured);
  return captured;
}

static Values getActiveCaptured(Operation *op, Sweep &g) {
  return llvm::filter_to_vector<6>(
      getCaptured(op->getRegions()),
      [&](Value value) { return g.isActive(value); });
}

/// Emits the ops of `block` on `arguments`, and returns what it yields.
static Values inlineCopy(Emitter &emitter, Block &block, ValueRange arguments) {
  mlir::IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  SmallVector<Operation *> copies;
  // A splat outside the block may have sizes that the block defines.
  for (Value value : getCaptured(*block.getParent()))
    if (value.getDefiningOp<ConstantOp>() && !asConstants(getShape(value)))
      copies.push_back(emitter.clone(*value.getDefiningOp(), mapping));
  for (Operation &op : block.without_terminator())
    copies.push_back(emitter.clone(op, mapping));
  renameDefinedSymbols(copies);
  Values yielded;
  for (Value value : block.back().getOperands())
    yielded.push_back(mapping.lookupOrDefault(value));
  return yielded;
}

/// Runs `block` again in the emitter's block, which is new. Its checks have
/// passed, and kiln-promote-variables has left it no reads or writes.
static Values replay(Emitter &emitter, Block &block, ValueRange arguments) {
  Values yielded = inlineCopy(emitter, block, arguments);
  emitter.getBlock()->walk([](CheckOp op) { op.erase(); });
  return yielded;
}

/// Sweeps over the emitter's block. Null seeds are zero.
static FailureOr<Values> sweepBlock(Emitter &emitter, ArrayRef<Value> outputs,
                                    ArrayRef<Value> seeds, ValueRange inputs) {
  Values seeded, shaped;
  for (auto [output, seed] : llvm::zip(outputs, seeds))
    if (seed) {
      seeded.push_back(output);
      // Outside a branch, the same size may go by a name in `binds`.
      shaped.push_back(reshape({emitter, seed}, getShape(output)));
    }
  return Sweep(emitter, *emitter.getBlock()->getParent(), seeded, inputs)
      .run(shaped);
}

static void finishBlock(Emitter &emitter, ValueRange yielded) {
  YieldOp::create(emitter, yielded);
  eraseUnusedOps(emitter.getBlock()->begin(), emitter.getBlock()->end());
}

static LogicalResult branch(IfOp op, ArrayRef<Value> seeds, Sweep &g) {
  Emitter &emitter = g.getEmitter();
  Values captured = getActiveCaptured(op, g);
  auto createIf = [&](ValueRange results) {
    return IfOp::create(emitter, getTypes(results), op.getCondition(),
                        emitter.getArrayAttr({}));
  };
  // The draft holds the regions until it is known which gradients they give.
  IfOp draft = createIf({});
  std::array<Values, 2> gradients;
  for (int side : {0, 1}) {
    Emitter inner = emitter;
    inner.createBlock(&draft->getRegion(side));
    FailureOr<Values> found = sweepBlock(
        inner, replay(inner, *op.getBody(side), {}), seeds, captured);
    if (failed(found))
      return failure();
    gradients[side] = std::move(*found);
  }

  Values reached;
  for (int side : {0, 1}) {
    Emitter inner = Emitter::atBlockEnd(op.getLoc(), draft.getBody(side));
    Values yielded;
    reached.clear();
    for (auto [index, value] : llvm::enumerate(captured))
      if (gradients[0][index] || gradients[1][index]) {
        reached.push_back(value);
        yielded.push_back(orZeros(inner, gradients[side][index], value));
      }
    finishBlock(inner, yielded);
  }
  IfOp backward = createIf(reached);
  for (int side : {0, 1})
    backward->getRegion(side).takeBody(draft->getRegion(side));
  draft.erase();
  for (auto [value, gradient] : llvm::zip(reached, backward.getResults()))
    g.accumulate(value, gradient);
  return success();
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

static mlir::Type getStackType(Dim length, Value row) {
  Shape shape = {length};
  llvm::append_range(shape, getShape(row));
  return getTensorType(row).withShape(shape);
}

/// Makes a scan whose body is that of `holder`, which is left with none.
static ScanOp createScan(Emitter &emitter, Operation *holder, Dim length,
                         ValueRange inits, ValueRange inputs, bool reverse) {
  SmallVector<mlir::Type> types = getTypes(inits);
  Region &region = holder->getRegion(0);
  for (Value row : region.front().back().getOperands().drop_front(inits.size()))
    types.push_back(getStackType(length, row));
  auto scan = ScanOp::create(emitter, types, length, inits, inputs, reverse,
                             emitter.getArrayAttr({}));
  scan.getRegion().takeBody(region);
  return scan;
}

namespace {
/// A scan's body while it is not known what the scan takes and gives.
class DraftBody {
public:
  explicit DraftBody(Emitter &outer)
      : emitter(outer), outer(outer),
        holder(ScanOp::create(outer, mlir::TypeRange(), Dim(0), ValueRange(),
                              ValueRange(), false, outer.getArrayAttr({}))) {
    emitter.createBlock(&holder.getRegion());
  }

  /// Each returns the body's argument.
  Value carry(Value init) {
    inits.push_back(init);
    return emitter.getBlock()->insertArgument(inits.size() - 1, init.getType(),
                                              emitter.getLoc());
  }
  Value takeRows(Value stack) {
    inputs.push_back(stack);
    return emitter.getBlock()->addArgument(
        getTensorType(stack).withShape(getShape(stack).drop_front()),
        emitter.getLoc());
  }

  /// Call after `finishBlock`.
  ScanOp finish(Dim length, bool reverse) {
    ScanOp scan = createScan(outer, holder, length, inits, inputs, reverse);
    holder.erase();
    return scan;
  }

  Emitter emitter;

private:
  Emitter &outer;
  ScanOp holder;
  Values inits, inputs;
};

/// Gives, for some of a loop's carried values, the stack of what they were at
/// the start of each trip.
using Recorder = function_ref<Values(ArrayRef<size_t> indices)>;
} // namespace

/// Emits the scan that undoes the trips of `op`. It carries the gradients of
/// the carried values, and the sums of those of the captured ones.
static LogicalResult reverseLoop(Operation *op, ArrayRef<Value> seeds, Sweep &g,
                                 Dim length, bool reverse, Recorder record) {
  Loop loop(op);
  size_t carried = loop.inits.size();
  Values sources(loop.inits), captured = getActiveCaptured(op, g);
  llvm::append_range(sources, loop.inputs);
  DraftBody body(g.getEmitter());
  Emitter &inner = body.emitter;

  // Stand-ins for the forward trip's arguments, so that only those which the
  // gradient reads are recorded.
  Values arguments;
  for (Value argument : loop.body->getArguments())
    arguments.push_back(pin(inner, Term(inner, argument).filledWith(0)));
  Values yielded = replay(inner, *loop.body, arguments);
  yielded.erase(yielded.begin(), yielded.end() - seeds.size());

  Values tripSeeds(seeds.size()), wanted(captured);
  for (auto [index, seed] : llvm::enumerate(seeds)) {
    if (index >= carried)
      tripSeeds[index] = seed ? body.takeRows(seed) : Value();
    else if (seed || g.isActive(loop.body->getArgument(index)))
      tripSeeds[index] =
          body.carry(orZeros(g.getEmitter(), seed, sources[index]));
  }
  for (auto [argument, standIn] :
       llvm::zip(loop.body->getArguments(), arguments))
    wanted.push_back(g.isActive(argument) ? standIn : Value());
  FailureOr<Values> found = sweepBlock(inner, yielded, tripSeeds, wanted);
  if (failed(found))
    return failure();

  Values targets, results;
  ArrayRef<Value> byArgument = ArrayRef(*found).drop_front(captured.size());
  auto give = [&](Value target, Value result) {
    targets.push_back(target);
    results.push_back(result);
  };
  for (size_t index : llvm::seq(carried))
    if (tripSeeds[index])
      give(sources[index], orZeros(inner, byArgument[index], sources[index]));
  for (auto [value, gradient] : llvm::zip(captured, *found))
    if (gradient) {
      Term total(inner, body.carry(g.wide(value).filledWith(0)));
      give(value, total + widen({inner, gradient}));
    }
  for (size_t index : llvm::seq(carried, sources.size()))
    if (byArgument[index])
      give(sources[index], byArgument[index]);

  // The stand-ins must outlive the search for unused ops.
  Operation *keeper = YieldOp::create(inner, arguments);
  finishBlock(inner, results);
  keeper->erase();
  SmallVector<size_t> read;
  for (size_t index : llvm::seq(carried))
    if (!arguments[index].use_empty())
      read.push_back(index);
  Values stacks(sources);
  if (!read.empty())
    for (auto [index, stack] : llvm::zip(read, record(read)))
      stacks[index] = stack;
  for (auto [standIn, stack] : llvm::zip(arguments, stacks))
    if (!standIn.use_empty())
      standIn.replaceAllUsesWith(body.takeRows(stack));
  eraseUnusedOps(inner.getBlock()->begin(), inner.getBlock()->end());

  ScanOp backward = body.finish(length, !reverse);
  for (auto [target, gradient] : llvm::zip(targets, backward.getResults()))
    g.accumulate(target, gradient);
  return success();
}

static LogicalResult verifyFixedSizes(Operation *op) {
  if (getDefinedSymbols(op).empty())
    return success();
  return op->emitError("cannot differentiate a loop whose carried values "
                       "change their size from trip to trip; carry a tensor of "
                       "the full size instead");
}

/// Gives the users of `op` the first results of `longer`.
static void replaceLoop(Operation *op, Operation *longer) {
  op->replaceAllUsesWith(longer->getResults().take_front(op->getNumResults()));
  op->erase();
}

static LogicalResult scan(ScanOp op, ArrayRef<Value> seeds, Sweep &g) {
  auto record = [&](ArrayRef<size_t> indices) {
    auto yield = cast<YieldOp>(op.getBody()->back());
    for (size_t index : indices)
      yield.getValuesMutable().append(op.getBody()->getArgument(index));
    Emitter before(op.getLoc(), op);
    ScanOp longer = createScan(before, op, op.getLength(), op.getInits(),
                               op.getInputs(), op.getReverse());
    replaceLoop(op, longer);
    return Values(longer.getResults().take_back(indices.size()));
  };
  if (failed(verifyFixedSizes(op)))
    return failure();
  return reverseLoop(op, seeds, g, op.getLength(), op.getReverse(), record);
}

/// The loop learns to count its trips. With the count as a size, a scan can
/// repeat them to record the carried values.
static LogicalResult repeat(WhileOp op, ArrayRef<Value> seeds, Sweep &g) {
  if (failed(verifyFixedSizes(op)))
    return failure();
  std::string symbol = createSymbolName(op.getContext(), "trips");
  Dim length = Dim::symbol(symbol);
  Emitter before(op.getLoc(), op);
  Value zero = sizeAs(before, 0, DType::I64, {});
  auto bind = BindOp::create(g.getEmitter(), symbol, zero);

  auto record = [&](ArrayRef<size_t> indices) {
    DraftBody body(g.getEmitter());
    Values arguments;
    for (Value init : op.getInits())
      arguments.push_back(body.carry(init));
    Values yielded = replay(body.emitter, *op.getBody(), arguments);
    yielded.erase(yielded.begin());
    for (size_t index : indices)
      yielded.push_back(arguments[index]);
    finishBlock(body.emitter, yielded);
    return Values(body.finish(length, /*reverse=*/false)
                      .getResults()
                      .take_back(indices.size()));
  };
  if (failed(reverseLoop(op, seeds, g, length, /*reverse=*/false, record)))
    return failure();

  auto yield = cast<YieldOp>(op.getBody()->back());
  Emitter inner(op.getLoc(), yield);
  Term count(inner, op.getBody()->addArgument(zero.getType(), op.getLoc()));
  yield.getValuesMutable().append((count + 1).getValue());
  Values inits(op.getInits());
  inits.push_back(zero);
  auto counting = WhileOp::create(before, getTypes(inits), op.getCondition(),
                                  inits, op.getBinds());
  counting.getRegion().takeBody(op.getRegion());
  replaceLoop(op, counting);
  bind.getValueMutable().assign(counting.getResults().back());
  return success();
}

//===----------------------------------------------------------------------===//
// Gradients that the user defines
//===----------------------------------------------------------------------===//

static LogicalResult custom(CustomGradientOp op, ArrayRef<Value> seeds,
                            Sweep &g) {
  if (auto why = op->getAttrOfType<mlir::StringAttr>(kRefusalAttr))
    return op.emitError("cannot differentiate it: ") << why.getValue();
  Values arguments;
  for (auto [seed, result] : llvm::zip(seeds, op.getResults()))
    arguments.push_back(orZeros(g.getEmitter(), seed, result));
  Values gradients = inlineCopy(g.getEmitter(), *op.getBody(), arguments);
  // The body may yield the result of a loop that the sweep will replace.
  for (auto [input, gradient] : llvm::zip(op.getInputs(), gradients))
    g.accumulate(input, pin(g.getEmitter(), gradient));
  return success();
}

void autodiff::addControlFlowRules(Rules &rules) {
  rules.addGeneral(branch);
  rules.addGeneral(scan);
  rules.addGeneral(repeat);
  rules.addGeneral(custom);
}
