//===- Reductions.cpp - A team of threads for each reduction --------------===//
//
// Along rows, a team is part of a warp, a warp or several, and vectors run
// along the reduction. Down columns, neighbouring threads are in different
// teams and vectors run across them. A row or column that fits in its team's
// registers is read once for all the stages, which is what softmax and the
// norms need.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"
#include "Teams.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace kiln::codegen::cuda {

static constexpr int64_t kThreads = 256;
/// More would leave a thread too few registers for its part of a row.
static constexpr int64_t kMaxThreads = 512;
static constexpr int64_t kLineBytes = 128;
/// The members that cover a cache line of a row.
static constexpr int64_t kMinRowMembers = kLineBytes / kVectorBytes;

namespace {

struct Plan {
  Variant variant;
  bool isRows;
  /// The number of teams, and of the vectors that each reduces.
  Int teams, length;
  TeamLayout layout = {};
  /// The vectors that a thread loads at once.
  int64_t depth = 0;
  /// Whether those are all that it has, so that they stay in registers.
  bool isResident = false;
};

/// One of the vectors that a thread has in hand.
struct Slot {
  Point point;
  Value isActive;
  SmallVector<std::pair<const Access *, Value>> held;
};

class ReductionEmitter {
public:
  ReductionEmitter(KernelEmitter &e, const LoopNest &nest, const Plan &plan);
  void run();

private:
  using ChunkBody = function_ref<Values(MutableArrayRef<Slot>, ValueRange)>;
  SmallVector<Slot> getSlots(Int start);
  Values forEachChunk(ValueRange carried, ChunkBody body);
  SmallVector<Values> loadInputs(const Stage &stage,
                                 MutableArrayRef<Slot> slots);
  Value accumulate(const Stage &stage, MutableArrayRef<Slot> slots, Value sum);
  Value reduce(const Stage &stage);

  KernelEmitter &e;
  NestEmitter n;
  const Plan &plan;
  Team team;
  Point origin;
  Value hasWork;
  SmallVector<Slot> resident;
  Values reduced;
};

} // namespace

ReductionEmitter::ReductionEmitter(KernelEmitter &e, const LoopNest &nest,
                                   const Plan &plan)
    : e(e), n(e, nest), plan(plan), team(e, plan.layout) {
  int64_t width = plan.isRows ? 1 : plan.variant.width;
  origin =
      n.getPoint(n.findVector(team.getNumber(), n.getParallelSizes(), width),
                 nest.parallelCount - 1, width);
  hasWork = (plan.teams % plan.layout.getTeamsPerBlock()).is(0)
                ? e.getConstant(e.getBoolAttr(true))
                : e.isLess(team.getNumber(), plan.teams);
  if (plan.isResident)
    resident = getSlots(0);
}

SmallVector<Slot> ReductionEmitter::getSlots(Int start) {
  Int members = plan.layout.members;
  int64_t width = plan.variant.width;
  SmallVector<Slot> slots;
  for (int64_t i : llvm::seq(plan.depth)) {
    Int index = start + members * i + team.getMember();
    Point point = plan.isRows ? n.getPoint(origin.indices,
                                           n.nest.getLoopCount() - 1, width)
                              : origin;
    llvm::copy(
        n.findVector(index, n.getReductionSizes(), plan.isRows ? width : 1),
        point.indices.begin() + n.nest.parallelCount);
    bool isFull = plan.isResident
                      ? max(members * (i + 1) - plan.length, 0).is(0)
                      : (plan.length % (members * plan.depth)).is(0);
    slots.push_back(
        {point,
         isFull ? hasWork : e.both(hasWork, e.isLess(index, plan.length)),
         {}});
  }
  return slots;
}

Values ReductionEmitter::forEachChunk(ValueRange carried, ChunkBody body) {
  if (plan.isResident)
    return body(resident, carried);
  return e.loop(0, plan.length, plan.layout.members * plan.depth, carried,
                [&](Int start, ValueRange values) {
                  SmallVector<Slot> slots = getSlots(start);
                  return body(slots, values);
                });
}

/// All the loads come before any use, so that they overlap.
SmallVector<Values> ReductionEmitter::loadInputs(const Stage &stage,
                                                 MutableArrayRef<Slot> slots) {
  auto load = [&](Slot &slot, const Access &access) {
    for (auto [known, value] : slot.held)
      if (known->buffer == access.buffer && known->offset == access.offset &&
          known->strides == access.strides)
        return value;
    slot.held.emplace_back(&access,
                           n.loadIf(slot.isActive, access, slot.point));
    return slot.held.back().second;
  };
  SmallVector<Values> loaded(slots.size());
  for (auto [slot, values] : llvm::zip(slots, loaded))
    for (const Stage::Input &input : stage.inputs)
      values.push_back(input.memory ? load(slot, *input.memory) : nullptr);
  return loaded;
}

Value ReductionEmitter::accumulate(const Stage &stage,
                                   MutableArrayRef<Slot> slots, Value sum) {
  bool holdsValue = stage.keepsValue && plan.isResident;
  SmallVector<Values> loaded = loadInputs(stage, slots);
  for (auto [slot, inputs] : llvm::zip(slots, loaded)) {
    const Point &point = slot.point;
    Values results = e.when(slot.isActive, Values(1 + holdsValue, sum), [&] {
      if (!holdsValue)
        return Values{n.accumulate(stage, point, reduced, sum, inputs)};
      Values values = n.evaluate(stage, point, reduced, sum, inputs);
      if (point.vectorLoop)
        values[1] = splat(e, values[1], point.lanes.width);
      return values;
    });
    sum = results[0];
    if (holdsValue)
      slot.held.emplace_back(&n.nest.output, results[1]);
  }
  return sum;
}

Value ReductionEmitter::reduce(const Stage &stage) {
  auto combine = [&](Value x, Value y) { return n.combine(stage, x, y); };
  Value sum =
      forEachChunk(n.getIdentity(stage, plan.variant.width),
                   [&](MutableArrayRef<Slot> slots, ValueRange current) {
                     return Values{accumulate(stage, slots, current[0])};
                   })[0];
  if (plan.isRows && isVector(sum))
    sum = reduceLanes(e, sum, combine);
  return team.reduce(sum, n.getIdentity(stage, origin.lanes.width), combine);
}

void ReductionEmitter::run() {
  for (const Stage &stage : n.nest.reductions)
    reduced.push_back(reduce(stage));
  if (!n.nest.storesEveryPoint)
    return e.when(e.both(hasWork, e.isEqual(team.getMember(), 0)),
                  [&] { n.storeResult(origin, reduced); });
  forEachChunk({}, [&](MutableArrayRef<Slot> slots, ValueRange) {
    SmallVector<Values> loaded = loadInputs(n.nest.result, slots);
    for (auto [slot, inputs] : llvm::zip(slots, loaded))
      e.when(slot.isActive,
             [&] { n.storeResult(slot.point, reduced, inputs); });
    return Values();
  });
}

static void launch(Launcher &l, const LoopNest &nest, Plan plan) {
  TeamLayout &layout = plan.layout;
  if (auto span = (layout.columns * layout.members).asConstant())
    layout.threads = std::max(*span, kThreads / 2);
  if (auto trips = ceilDiv(plan.length, layout.members).asConstant()) {
    plan.isResident = *trips <= plan.depth;
    plan.depth = std::min(plan.depth, *trips);
  }
  int64_t sumBytes = 0;
  for (const Stage &stage : nest.reductions)
    sumBytes = std::max<int64_t>(
        sumBytes,
        llvm::divideCeil(stage.identity.getType().getIntOrFloatBitWidth(), 8));

  std::string stem = plan.isRows ? "rows" : "columns";
  // Left to itself, ptxas spills the addresses of many single elements.
  LaunchConfig config{
      .name = plan.variant.getName(plan.isResident ? "short_" + stem : stem),
      .blocks = ceilDiv(plan.teams, layout.getTeamsPerBlock()),
      .threads = layout.threads,
      .sharedBytes = layout.getSharedBytes(
          sumBytes * (plan.isRows ? 1 : plan.variant.width)),
      .isWide = plan.variant.isWide,
      .minResidentBlocks = plan.variant.width == 1 ? 1 : 0};
  l.launch(config,
           [&](KernelEmitter &e) { ReductionEmitter(e, nest, plan).run(); });
}

/// The teams that read one cache line between them, or all that are neighbours.
static Int getColumns(Launcher &l, const LoopNest &nest, int64_t width) {
  int64_t loop = nest.parallelCount - 1, bytes = 1;
  for (const Stage::Input &input : nest.reductions.front().inputs)
    if (input.memory && input.memory->dependsOn(loop))
      bytes = std::max(bytes, input.memory->getElementBytes() * width);
  return min(roundUpToPowerOf2(l.getSize(nest.sizes[loop]) / width),
             std::min(kLineBytes / bytes, kWarpSize));
}

static void generateVariant(Launcher &l, const LoopNest &nest, bool isRows,
                            Variant variant) {
  SmallVector<Int> sizes = l.getSizes(nest.sizes);
  Plan plan{variant, isRows,
            product(ArrayRef(sizes).take_front(nest.parallelCount)),
            product(ArrayRef(sizes).drop_front(nest.parallelCount))};
  Int &vectors = isRows ? plan.length : plan.teams;
  vectors = vectors / variant.width;
  plan.depth = variant.width > 2 || variant.isWide ? 4 : 8;
  Int columns = isRows ? 1 : getColumns(l, nest, variant.width);

  // So many members hold all the vectors at once. A single pass has no use for
  // that, and spares the shuffles of more members than fill the GPU.
  Int members = roundUpToPowerOf2(ceilDiv(plan.length, plan.depth));
  bool rereads = nest.storesEveryPoint || nest.reductions.size() > 1;
  if (!rereads)
    members = min(members, max(roundUpToPowerOf2(2 * l.getThreadsToFill() /
                                                 max(plan.teams, 1)),
                               isRows ? kWarpSize : 1));
  if (isRows)
    members = max(members, min(roundUpToPowerOf2(plan.length), kMinRowMembers));

  auto launchWith = [&](Int teamSize, int64_t threads, bool isResident) {
    plan.layout = {columns, teamSize, threads};
    plan.isResident = isResident;
    launch(l, nest, plan);
  };
  if (!rereads || variant.isWide || (members * columns).asConstant())
    return launchWith(min(members, kMaxThreads / columns), kMaxThreads, false);
  l.choose(
      l.isLess(members * columns, kThreads + 1),
      [&] { launchWith(members, kThreads, /*isResident=*/true); },
      [&] { launchWith(kMaxThreads / columns, kMaxThreads, false); });
}

bool needsTeams(const LoopNest &nest) {
  // A thread is better off doing this many steps alone.
  constexpr int64_t kShortRow = 4, kShortColumn = 16;
  if (nest.reductions.empty())
    return false;
  for (const Stage::Input &input : nest.reductions.front().inputs)
    if (input.memory && !input.memory->windowAxes.empty())
      return false;
  auto steps = mlir::getConstantIntValues(
      ArrayRef(nest.sizes).drop_front(nest.parallelCount));
  return !steps || llvm::product_of(*steps) >
                       (reducesRows(nest) ? kShortRow : kShortColumn);
}

void generateReductions(Launcher &l, const LoopNest &nest) {
  constexpr int64_t kMaxWidth = 8;
  bool isRows = reducesRows(nest);
  forEachVariant(
      l, nest, (isRows ? nest.getLoopCount() : nest.parallelCount) - 1,
      [&](Variant variant) { generateVariant(l, nest, isRows, variant); },
      kMaxWidth);
}

} // namespace kiln::codegen::cuda
