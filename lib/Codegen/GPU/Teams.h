//===- Teams.h - Threads that work along one axis together ----------------===//

#ifndef KILN_LIB_CODEGEN_GPU_TEAMS_H
#define KILN_LIB_CODEGEN_GPU_TEAMS_H

#include "KernelEmitter.h"

namespace kiln::codegen::cuda {

/// A team is the `members` threads that share one reduction or scan. The
/// threads of `columns` teams alternate, so that a warp reads neighbouring
/// addresses when those belong to different teams. Both numbers are powers of
/// two, with `columns` at most a warp, and their product at most a block.
struct TeamLayout {
  Int columns, members;
  int64_t threads;

  Int getTeamsPerBlock() const { return threads / members; }
  /// What `Team` needs for values of `bytes` each.
  int64_t getSharedBytes(int64_t bytes) const;
};

/// A thread's place in its team. Every thread of the block must call `reduce`
/// and `scan`, and their order of combining depends on the layout alone.
class Team {
public:
  Team(KernelEmitter &e, const TeamLayout &layout);

  /// Among all the teams of the grid.
  Int getNumber() const { return number; }
  Int getMember() const { return member; }

  /// Gives each member the combination of all the members' values.
  Value reduce(Value value, Value identity, Combine combine);

  struct Scan {
    Value before, total;
  };
  /// Combines `carry` with the values of the members before this one, and with
  /// those of all.
  Scan scan(Value value, Value carry, Combine combine);

private:
  /// Updates `value` for each distance between lanes that keeps to a team.
  Value forEachDistance(Value value, function_ref<Value(Value, int64_t)> step);
  /// Hands `value` from the last member in each warp to the whole team, and
  /// folds those into `carried` in order.
  Values foldWarps(Value value, ValueRange carried,
                   function_ref<Values(Int warp, Value, ValueRange)> fold);

  KernelEmitter &e;
  /// The threads in a set of alternating teams, and those of them in one warp.
  Int columns, span, lanes;
  Int number, member;
};

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_TEAMS_H
