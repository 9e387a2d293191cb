//===- Cumulate.cpp - A parallel scan -------------------------------------===//
//
// A team goes along the axis in chunks. Each member scans a few neighbouring
// elements, the team scans the members' totals, and the sum is carried on.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"
#include "Teams.h"

#include "mlir/IR/Matchers.h"

namespace kiln::codegen::cuda {

static constexpr int64_t kThreads = 512;
static constexpr int64_t kElementsPerThread = 4;

static void emitScan(KernelEmitter &e, sched::CumulateOp op,
                     const TeamLayout &layout, Int teams) {
  Int count = e.getSize(op.getCount()), inner = e.getSize(op.getInner());
  auto combine = [&](Value x, Value y) {
    return e.evaluate(op.getRegion(), {x, y});
  };
  mlir::TypedAttr first;
  mlir::matchPattern(op.getIdentity(), mlir::m_Constant(&first));
  Value identity = e.getConstant(first);

  Team team(e, layout);
  Value hasWork = e.isLess(team.getNumber(), teams);
  Int base =
      team.getNumber() / inner * (count * inner) + team.getNumber() % inner;
  e.loop(0, count, layout.members * kElementsPerThread, identity,
         [&](Int start, ValueRange carry) {
           SmallVector<Int> positions;
           Values exists, sums;
           for (int64_t i : llvm::seq(kElementsPerThread)) {
             Int index = start + team.getMember() * kElementsPerThread + i;
             positions.push_back(base + index * inner);
             exists.push_back(e.both(hasWork, e.isLess(index, count)));
             sums.push_back(e.when(exists[i], identity, [&] {
               return Values{e.loadElement(op.getInput(), positions[i])};
             })[0]);
           }
           for (int64_t i : llvm::seq<int64_t>(1, kElementsPerThread))
             sums[i] = combine(sums[i - 1], sums[i]);
           Team::Scan scan = team.scan(sums.back(), carry[0], combine);
           for (int64_t i : llvm::seq(kElementsPerThread))
             e.when(exists[i], [&] {
               e.storeElement(combine(scan.before, sums[i]), op.getOutput(),
                              positions[i]);
             });
           return Values{scan.total};
         });
}

void generateCumulate(Launcher &l, sched::CumulateOp op) {
  Int count = l.getSize(op.getCount()), inner = l.getSize(op.getInner());
  Int teams = l.getSize(op.getOuter()) * inner;
  // Members cost shuffles, so there are only as many as fill the GPU or a warp.
  Int columns = min(roundUpToPowerOf2(inner), kWarpSize);
  Int members = max(roundUpToPowerOf2(l.getThreadsToFill() / max(teams, 1)),
                    kWarpSize / columns);
  members = min(members, roundUpToPowerOf2(ceilDiv(count, kElementsPerThread)));
  TeamLayout layout{columns, min(members, kThreads / columns), kThreads};
  if (auto span = (columns * layout.members).asConstant())
    layout.threads = std::max(*span, kThreads / 4);

  int64_t bytes = op.getIdentity().getType().getIntOrFloatBitWidth() / 8;
  l.chooseWidth(l.isNarrow(teams * count), [&](bool isWide) {
    LaunchConfig config{.name = "scan",
                        .blocks = ceilDiv(teams, layout.getTeamsPerBlock()),
                        .threads = layout.threads,
                        .sharedBytes = layout.getSharedBytes(bytes),
                        .isWide = isWide};
    l.launch(config, [&](KernelEmitter &e) { emitScan(e, op, layout, teams); });
  });
}

} // namespace kiln::codegen::cuda
