//===- Scatter.cpp - Parallel updates that keep their order ---------------===//
//
// Every element of the output has one thread that owns it, and that applies its
// updates in order, so there are no atomics. With enough columns, a thread owns
// a whole one. Otherwise the rows are hashed into parts: a warp owns 32 columns
// of one part, and reads all the indices to pick out its own.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"

#include "kiln/Codegen/Common/Arithmetic.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace arith = mlir::arith;
namespace scf = mlir::scf;

namespace kiln::codegen::cuda {

static constexpr int64_t kThreads = 128;
/// Each of these is a number of loads that overlap.
static constexpr int64_t kIndicesAtOnce = 4, kUpdatesAtOnce = 4;
/// One thread goes through this many updates as fast as a warp.
static constexpr int64_t kFewUpdates = 8;

namespace {

struct Sizes {
  Sizes(Launcher &l, sched::ScatterOp op)
      : outer(l.getSize(op.getOuter())),
        slabs(l.getSize(op.getBatches()) * outer),
        count(l.getSize(op.getCount())), inner(l.getSize(op.getInner())),
        extent(l.getSize(op.getExtent())) {}

  /// A slab is one point of the axes before the scattered one.
  Int outer, slabs, count, inner, extent;
};

/// Updates one column of one slab.
class ColumnEmitter {
public:
  ColumnEmitter(KernelEmitter &e, sched::ScatterOp op, const Sizes &sizes,
                Int slab, Int column)
      : e(e), op(op), sizes(sizes), slab(slab), column(column),
        hasColumn(e.isLess(column, sizes.inner)),
        zero(e.getConstant(e.getZeroAttr(
            getMachineType(op.getOutput().getType().getElementType())))) {}

  void applyAll();
  /// For a warp with one slab: applies the updates whose rows are in `part`.
  void applyPart(Int part, Int parts);

private:
  Int loadRow(Int update);
  Value loadUpdate(Int update) {
    return e.loadElement(op.getUpdates(),
                         (slab * sizes.count + update) * sizes.inner + column);
  }
  Int getPosition(Int row) {
    return (slab * sizes.extent + row) * sizes.inner + column;
  }
  /// `held` is the last row that was updated, or -1, and its element.
  Values apply(Int row, Value update, ValueRange held);
  Values applyChosen(Value lanes, Int first, Int rows, ValueRange held);

  KernelEmitter &e;
  sched::ScatterOp op;
  const Sizes &sizes;
  Int slab, column;
  Value hasColumn, zero;
};

} // namespace

/// The row that an update goes to, or -1.
Int ColumnEmitter::loadRow(Int update) {
  Type i64 = e.getI64Type();
  return e.wrap(e.when(e.isLess(update, sizes.count), e.getValue(-1), [&] {
    Value index =
        e.resize(e.loadElement(op.getIndices(),
                               slab / sizes.outer * sizes.count + update),
                 i64);
    Value isInRange =
        arith::CmpIOp::create(e, arith::CmpIPredicate::ult, index,
                              e.resize(e.getValue(sizes.extent), i64));
    return Values{e.getValue(e.select(isInRange, e.wrap(index), -1))};
  })[0]);
}

/// A run of updates to one row, as padding makes, never waits for memory.
Values ColumnEmitter::apply(Int row, Value update, ValueRange held) {
  Value isNew = e.compare(arith::CmpIPredicate::ne, row, e.wrap(held[0]));
  Value old = e.when(isNew, held[1], [&] {
    return Values{e.loadElement(op.getOutput(), getPosition(row))};
  })[0];
  Value result = e.evaluate(op.getRegion(), {old, update});
  e.storeElement(result, op.getOutput(), getPosition(row));
  return {e.getValue(row), result};
}

void ColumnEmitter::applyAll() {
  e.loop(0, sizes.count, 1, {e.getValue(-1), zero},
         [&](Int update, ValueRange held) {
           Int row = loadRow(update);
           return e.when(e.isLess(-1, row), held,
                         [&] { return apply(row, loadUpdate(update), held); });
         });
}

/// Applies update `first + i`, whose row lane `i` has in `rows`, for each bit
/// `i` of `lanes`. That is the same in the whole warp.
Values ColumnEmitter::applyChosen(Value lanes, Int first, Int rows,
                                  ValueRange held) {
  auto isAny = [&](Int bits) {
    return e.compare(arith::CmpIPredicate::ne, bits, 0);
  };
  auto test = [&](OpBuilder &, Location, ValueRange state) {
    scf::ConditionOp::create(e, isAny(e.wrap(state[0])), state);
  };
  auto step = [&](OpBuilder &, Location, ValueRange state) {
    Int bits = e.wrap(state[0]);
    Values exists, targets, updates;
    for (int64_t i : llvm::seq(kUpdatesAtOnce)) {
      Int lane =
          e.wrap(mlir::LLVM::CountTrailingZerosOp::create(
              e, e.getIntType(), e.getValue(bits), /*is_zero_poison=*/false)) %
          kWarpSize;
      exists.push_back(e.both(hasColumn, isAny(bits)));
      targets.push_back(e.shuffleFrom(e.getValue(rows), lane));
      updates.push_back(e.when(exists[i], zero, [&] {
        return Values{loadUpdate(first + lane)};
      })[0]);
      bits = bits & (bits - 1);
    }
    Values next = state.drop_front();
    for (int64_t i : llvm::seq(kUpdatesAtOnce))
      next = e.when(exists[i], next, [&] {
        return apply(e.wrap(targets[i]), updates[i], next);
      });
    next.insert(next.begin(), e.getValue(bits));
    scf::YieldOp::create(e, next);
  };
  if (e.config.isWide)
    lanes = arith::ExtUIOp::create(e, e.getIntType(), lanes);
  Values state = {lanes, held[0], held[1]};
  return scf::WhileOp::create(e, ValueRange(state).getTypes(), state, test,
                              step)
      .getResults()
      .drop_front();
}

void ColumnEmitter::applyPart(Int part, Int parts) {
  Type i32 = e.getI32Type();
  auto getWord = [&](Int number) { return e.resize(e.getValue(number), i32); };
  auto isInPart = [&](Int row) {
    // Multiples of the golden ratio spread evenly, whatever the rows' stride.
    Value hash = getWord(row * 0x9e3779b1);
    Value owner =
        arith::MulUIExtendedOp::create(e, hash, getWord(parts)).getHigh();
    return e.both(e.isLess(-1, row), e.isEqual(e.wrap(owner), part));
  };
  e.loop(0, sizes.count, kIndicesAtOnce * kWarpSize, {e.getValue(-1), zero},
         [&](Int start, ValueRange carried) {
           SmallVector<Int> rows;
           for (int64_t i : llvm::seq(kIndicesAtOnce))
             rows.push_back(
                 loadRow(start + i * kWarpSize + e.getThread() % kWarpSize));
           Values held = carried;
           for (int64_t i : llvm::seq(kIndicesAtOnce)) {
             Value isOwn = isInPart(rows[i]);
             Value lanes = mlir::NVVM::VoteSyncOp::create(
                 e, i32, getWord(-1), isOwn, mlir::NVVM::VoteSyncKind::ballot);
             held = applyChosen(lanes, start + i * kWarpSize, rows[i], held);
           }
           return held;
         });
}

static void launchColumns(Launcher &l, sched::ScatterOp op, const Sizes &sizes,
                          bool isWide) {
  Int columns = sizes.slabs * sizes.inner;
  LaunchConfig config{.name = "columns",
                      .blocks = ceilDiv(columns, kThreads),
                      .threads = kThreads,
                      .isWide = isWide};
  l.launch(config, [&](KernelEmitter &e) {
    Int index = e.getBlock() * kThreads + e.getThread();
    e.when(e.isLess(index, columns), [&] {
      ColumnEmitter(e, op, sizes, index / sizes.inner, index % sizes.inner)
          .applyAll();
    });
  });
}

static void launchParts(Launcher &l, sched::ScatterOp op, const Sizes &sizes,
                        bool isWide) {
  Int strips = ceilDiv(sizes.inner, kWarpSize);
  Int parts =
      ceilDiv(l.getThreadsToFill() / kWarpSize, max(sizes.slabs * strips, 1));
  parts =
      min(parts, min(ceilDiv(sizes.count, kUpdatesAtOnce), sizes.extent * 2));
  SmallVector<Int> grid = {sizes.slabs, parts, strips};
  LaunchConfig config{.name = "parts",
                      .blocks = ceilDiv(product(grid), kThreads / kWarpSize),
                      .threads = kThreads,
                      .isWide = isWide};
  l.launch(config, [&](KernelEmitter &e) {
    Int warp =
        e.getBlock() * (kThreads / kWarpSize) + e.getThread() / kWarpSize;
    e.when(e.isLess(warp, product(grid)), [&] {
      SmallVector<Int> at = delinearize(warp, grid);
      ColumnEmitter(e, op, sizes, at[0],
                    at[2] * kWarpSize + e.getThread() % kWarpSize)
          .applyPart(at[1], parts);
    });
  });
}

void generateScatter(Launcher &l, sched::ScatterOp op) {
  Sizes sizes(l, op);
  Int columns = sizes.slabs * sizes.inner;
  Value needsParts = l.both(l.isLess(kFewUpdates, sizes.count),
                            l.isLess(columns, l.getThreadsToFill() / 2));
  l.chooseWidth(l.isNarrow(columns * max(sizes.count, sizes.extent)),
                [&](bool isWide) {
                  l.choose(
                      needsParts, [&] { launchParts(l, op, sizes, isWide); },
                      [&] { launchColumns(l, op, sizes, isWide); });
                });
}

} // namespace kiln::codegen::cuda
