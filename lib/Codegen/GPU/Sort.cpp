//===- Sort.cpp - A bitonic sort of positions -----------------------------===//
//
// This is the form of the network in which every comparison puts the smaller
// first. So a row can be filled out to a power of two with elements that are
// larger than all, which never move and need no memory. Steps that stay within
// a tile run in shared memory, and each longer one is a launch.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"

namespace arith = mlir::arith;

namespace kiln::codegen::cuda {

static constexpr int64_t kMaxThreads = 512;
/// Of the elements that a block sorts in shared memory.
static constexpr int64_t kMinTileLog = 6, kMaxTileLog = 11;

namespace {

/// An element's key, and its position in its row, which breaks ties.
struct Item {
  Value key, position;
};

/// Elements are numbered as if each row had `length` of them.
struct Sorter {
  Sorter(Launcher &l, sched::ArgSortOp op, bool isWide);
  void run();

  Value exists(KernelEmitter &e, Int element) const {
    return e.both(e.isLess(element, total),
                  e.isLess(element & (length - 1), count));
  }
  Int getRowStart(Int element) const { return element / length * count; }
  Item loadItem(KernelEmitter &e, Int element, bool isSorted);
  void storePosition(KernelEmitter &e, Value position, Int element);

  void launchTiles(Int firstLevel, Int lastLevel, bool isSorted);
  void launchStep(Int level, Int step);

  Launcher &l;
  sched::ArgSortOp op;
  bool isWide;
  Type keyType;
  Int count, levels, length, total;
  int64_t tileLog;
};

} // namespace

Sorter::Sorter(Launcher &l, sched::ArgSortOp op, bool isWide)
    : l(l), op(op), isWide(isWide),
      keyType(op.getBody()->getTerminator()->getOperand(0).getType()),
      count(l.getSize(op.getCount())), levels(ceilLog2(count)),
      length(exp2(levels)), total(l.getSize(op.getRows()) * length),
      tileLog(std::clamp(levels.asConstant().value_or(kMaxTileLog), kMinTileLog,
                         kMaxTileLog)) {}

/// The elements that pair number `pair` compares. Level `level` makes sorted
/// runs of 2^level, and its first step mirrors each.
static std::pair<Int, Int> getPair(KernelEmitter &e, Int pair, Int level,
                                   Int step) {
  Int half = exp2(level - 1 - step);
  Int low = pair * 2 - (pair & (half - 1));
  return {low, low ^ e.select(e.isEqual(step, 0), half * 2 - 1, half)};
}

static Value precedes(KernelEmitter &e, Item a, Item b) {
  using arith::CmpIOp;
  using enum arith::CmpIPredicate;
  Value isEarlier = CmpIOp::create(e, ult, a.position, b.position);
  Value isSmaller = CmpIOp::create(e, ult, a.key, b.key);
  return arith::SelectOp::create(e, CmpIOp::create(e, eq, a.key, b.key),
                                 isEarlier, isSmaller);
}

/// Once the sort has begun, the output says which element is where.
Item Sorter::loadItem(KernelEmitter &e, Int element, bool isSorted) {
  Int start = getRowStart(element), position = element & (length - 1);
  if (isSorted)
    position = e.wrap(e.loadElement(op.getOutput(), start + position));
  return {e.evaluate(op.getRegion(),
                     e.loadElement(op.getInput(), start + position)),
          e.getValue(position)};
}

void Sorter::storePosition(KernelEmitter &e, Value position, Int element) {
  e.storeElement(e.resize(position, e.getI64Type()), op.getOutput(),
                 getRowStart(element) + (element & (length - 1)));
}

/// Does those steps of some levels that stay within a tile.
void Sorter::launchTiles(Int firstLevel, Int lastLevel, bool isSorted) {
  int64_t tile = int64_t(1) << tileLog, positionBytes = isWide ? 8 : 4;
  int64_t threads = std::min(tile / 2, kMaxThreads);
  LaunchConfig config{.name = isSorted ? "merge" : "tiles",
                      .blocks = ceilDiv(total, tile),
                      .threads = threads,
                      .sharedBytes =
                          tile *
                          (positionBytes + keyType.getIntOrFloatBitWidth() / 8),
                      .isWide = isWide};
  l.launch(config, [&](KernelEmitter &e) {
    auto getAddresses = [&](Int index) -> Item {
      return {
          e.advance(e.getSharedMemory(tile * positionBytes), keyType, index),
          e.advance(e.getSharedMemory(), e.getIntType(), index)};
    };
    auto get = [&](Int index) -> Item {
      Item at = getAddresses(index);
      return {e.load(keyType, at.key), e.load(e.getIntType(), at.position)};
    };
    auto put = [&](Item item, Int index) {
      Item at = getAddresses(index);
      e.store(item.key, at.key);
      e.store(item.position, at.position);
    };
    auto forEach = [&](int64_t size, function_ref<void(Int)> body) {
      for (int64_t first = 0; first < size; first += threads)
        body(first + e.getThread());
    };

    Int start = e.getBlock() * tile;
    Value lastKey = e.getConstant(e.getIntegerAttr(
        keyType, llvm::APInt::getAllOnes(keyType.getIntOrFloatBitWidth())));
    forEach(tile, [&](Int index) {
      Values item =
          e.when(exists(e, start + index), {lastKey, e.getValue(-1)}, [&] {
            Item loaded = loadItem(e, start + index, isSorted);
            return Values{loaded.key, loaded.position};
          });
      put({item[0], item[1]}, index);
    });
    e.barrier();
    e.loop(firstLevel, lastLevel + 1, 1, [&](Int level) {
      e.loop(max(level - tileLog, 0), level, 1, [&](Int step) {
        forEach(tile / 2, [&](Int pair) {
          auto [low, high] = getPair(e, pair, level, step);
          Item a = get(low), b = get(high);
          e.when(precedes(e, b, a), [&] {
            put(b, low);
            put(a, high);
          });
        });
        e.barrier();
      });
    });
    forEach(tile, [&](Int index) {
      e.when(exists(e, start + index),
             [&] { storePosition(e, get(index).position, start + index); });
    });
  });
}

void Sorter::launchStep(Int level, Int step) {
  LaunchConfig config{.name = "step",
                      .blocks = ceilDiv(total / 2, kMaxThreads),
                      .threads = kMaxThreads,
                      .isWide = isWide};
  l.launch(config, [&](KernelEmitter &e) {
    auto [low, high] =
        getPair(e, e.getBlock() * kMaxThreads + e.getThread(), level, step);
    e.when(exists(e, high), [&] {
      Item a = loadItem(e, low, /*isSorted=*/true);
      Item b = loadItem(e, high, /*isSorted=*/true);
      e.when(precedes(e, b, a), [&] {
        storePosition(e, b.position, low);
        storePosition(e, a.position, high);
      });
    });
  });
}

void Sorter::run() {
  launchTiles(1, min(levels, tileLog), /*isSorted=*/false);
  l.loop(tileLog + 1, levels + 1, 1, [&](Int level) {
    l.loop(0, level - tileLog, 1, [&](Int step) { launchStep(level, step); });
    launchTiles(level, level, /*isSorted=*/true);
  });
}

void generateSort(Launcher &l, sched::ArgSortOp op) {
  Int bound = l.getSize(op.getRows()) * l.getSize(op.getCount()) * 2;
  l.chooseWidth(l.isNarrow(bound),
                [&](bool isWide) { Sorter(l, op, isWide).run(); });
}

} // namespace kiln::codegen::cuda
