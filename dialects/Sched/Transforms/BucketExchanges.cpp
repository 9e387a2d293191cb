//===- BucketExchanges.cpp - Overlaps exchanges with kernels --------------===//

#include "Sched/IR/Exchange.h"
#include "Sched/Transforms/Passes.h"

namespace kiln::sched {
#define GEN_PASS_DEF_BUCKETEXCHANGES
#include "Sched/Transforms/Passes.h.inc"
} // namespace kiln::sched

using namespace kiln;
using namespace kiln::sched;

namespace {
/// An all-reduce as it is first lowered: three ops in a row.
struct Exchange {
  CopyOp copy;
  ExchangeStartOp start;
  Operation *wait;
  /// It can start before the op at `ready`, and must end before that at
  /// `needed`.
  size_t ready = 0, needed = 0;
};

/// The ops of an entry's own block, by their first positions.
struct Order {
  explicit Order(mlir::Block &block)
      : block(block), ops(llvm::make_pointer_range(block)) {
    for (auto [position, op] : llvm::enumerate(ops))
      positions[op] = position;
  }

  size_t locate(Operation *op) const {
    return positions.at(block.findAncestorOpInBlock(*op));
  }

  mlir::Block &block;
  SmallVector<Operation *> ops;
  DenseMap<Operation *, size_t> positions;
};
} // namespace

static size_t findReady(CopyOp copy, const Order &order, size_t first) {
  Value source = copy.getSource();
  size_t own = order.locate(copy), ready = first;
  if (Operation *definition = source.getDefiningOp())
    ready = std::max(ready, order.locate(definition) + 1);
  for (Operation *user : source.getUsers()) {
    auto launch = dyn_cast<LaunchOp>(user);
    if (order.locate(user) >= own || (launch && launch.getOutput() != source))
      continue;
    // That wait is going to move down, at most as far as this copy.
    if (isa<ExchangeWaitOp>(user))
      return own + 1;
    ready = std::max(ready, order.locate(user) + 1);
  }
  return ready;
}

static size_t findNeeded(const Exchange &exchange, const Order &order) {
  size_t needed = order.ops.size() - 1, own = order.locate(exchange.wait);
  for (Operation *user : exchange.wait->getOperand(0).getUsers())
    if (order.locate(user) > own)
      needed = std::min(needed, order.locate(user));
  return needed;
}

/// Those that can move, in the order in which they become ready. One of an open
/// size stays below the check that the ranks have the same.
static SmallVector<Exchange> findExchanges(const Order &order) {
  size_t first =
      llvm::find_if_not(order.ops, llvm::IsaPred<AllocOp, sched::VariableOp>) -
      order.ops.begin();
  SmallVector<Exchange> exchanges;
  for (ExchangeStartOp start : order.block.getOps<ExchangeStartOp>()) {
    auto copy = llvm::dyn_cast_or_null<CopyOp>(start->getPrevNode());
    if (!copy ||
        !llvm::equal(start.getBuffers(), ValueRange(copy.getTarget())) ||
        !isa<ExchangeWaitOp>(start->getNextNode()) ||
        !copy.getBytes().isConstant())
      continue;
    Exchange exchange = {copy, start, start->getNextNode()};
    exchange.ready = findReady(copy, order, first);
    exchange.needed = findNeeded(exchange, order);
    exchanges.push_back(exchange);
  }
  llvm::sort(exchanges, [&](const Exchange &a, const Exchange &b) {
    return std::pair(a.ready, order.locate(a.wait)) <
           std::pair(b.ready, order.locate(b.wait));
  });
  return exchanges;
}

/// Takes the next bucket off `exchanges`, and gives where it must have ended.
static MutableArrayRef<Exchange>
takeBucket(MutableArrayRef<Exchange> &exchanges, int64_t room, size_t &needed) {
  // Their descriptions are on the stack, and the small ones share a message.
  constexpr size_t kMostTensors = 256;
  size_t count = 0;
  needed = SIZE_MAX;
  for (Exchange &next : exchanges.take_front(kMostTensors)) {
    if (count > 0 && (room <= 0 || next.ready > needed))
      break;
    room -= next.copy.getBytes().getConstantTerm();
    needed = std::min(needed, next.needed);
    ++count;
  }
  MutableArrayRef<Exchange> bucket = exchanges.take_front(count);
  exchanges = exchanges.drop_front(count);
  return bucket;
}

/// Numbers the channels without gaps, in the order of their starts.
static void renumberChannels(mlir::func::FuncOp entry) {
  DenseMap<int64_t, int64_t> numbers;
  auto renumber = [&](auto op) {
    op.setChannel(numbers.try_emplace(op.getChannel(), int64_t(numbers.size()))
                      .first->second);
  };
  entry.walk([&](ExchangeStartOp op) { renumber(op); });
  entry.walk([&](ExchangeWaitOp op) { renumber(op); });
}

namespace {
struct BucketExchanges : sched::impl::BucketExchangesBase<BucketExchanges> {
  using Base::Base;

  void runOnOperation() override {
    mlir::func::FuncOp entry = getOperation();
    if (entry.isPrivate() || entry.getOps<ExchangeStartOp>().empty())
      return;
    Order order(entry.front());
    SmallVector<Exchange> exchanges = findExchanges(order);

    // The old ops mark their positions until all the new ones are in. At one
    // position, the starts go before the waits.
    OpBuilder builder(entry.getContext());
    SmallVector<std::pair<ExchangeStartOp, size_t>> started;
    for (MutableArrayRef<Exchange> rest = exchanges; !rest.empty();) {
      size_t needed = 0;
      MutableArrayRef<Exchange> bucket = takeBucket(rest, bucketBytes, needed);
      builder.setInsertionPoint(order.ops[bucket.back().ready]);
      SmallVector<Value> buffers;
      SmallVector<mlir::Attribute> contents;
      SmallVector<int64_t> kinds;
      for (Exchange &exchange : bucket) {
        builder.clone(*exchange.copy);
        buffers.push_back(exchange.copy.getTarget());
        contents.push_back(exchange.start.getContents()[0]);
        kinds.push_back(exchange.start.getKinds().front());
      }
      ExchangeStartOp last = bucket.back().start;
      started.emplace_back(ExchangeStartOp::create(
                               builder, last.getLoc(), last.getChannel(),
                               buffers, builder.getArrayAttr(contents), kinds),
                           needed);
    }
    for (auto [start, needed] : started) {
      builder.setInsertionPoint(order.ops[needed]);
      ExchangeWaitOp::create(builder, start.getLoc(), start.getChannel(),
                             start.getBuffers());
    }
    for (Exchange &exchange : exchanges) {
      exchange.copy.erase();
      exchange.start.erase();
      exchange.wait->erase();
    }
    renumberChannels(entry);
  }
};
} // namespace
