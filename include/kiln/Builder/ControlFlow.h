//===- ControlFlow.h - Branches and loops ---------------------------------===//
//
// A callback builds the ops of one region. It may use any tensor from outside,
// but its own leave only as its results, and what it learns of sizes ends with
// it. If it is bound to fail, as on a constant index out of range, the call
// fails when it gets there, and not the compilation.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_CONTROLFLOW_H
#define KILN_BUILDER_CONTROLFLOW_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

using Exprs = SmallVector<Expr>;

/// Refuses two lists, which `what` names, that differ in more than sizes.
void expectAlike(ArrayRef<Expr> first, ArrayRef<Expr> second,
                 const Twine &what);

/// Runs one of two branches, whose results agree in element type and rank.
/// `condition` is a bool tensor of one element.
Exprs branch(Expr condition, function_ref<Exprs()> onTrue,
             function_ref<Exprs()> onFalse);

/// The same, for branches that can agree on their results only once both are
/// built. `finish` then runs in each that is not bound to fail.
Exprs branchInTwoSteps(Expr condition, function_ref<void(bool isTrue)> build,
                       function_ref<Exprs(bool isTrue)> finish);

/// What one trip of a loop gives.
struct Trip {
  /// The next carried values, which may differ from the last in their sizes.
  /// The body is then built again, with symbols for those.
  Exprs carried;
  /// For `scan`, a row of each stacked result.
  Exprs rows = {};
  /// For `repeatWhile`, whether to go on.
  Expr condition = {};
};

/// Repeats `body`, for the first time if `condition` is true, and gives the
/// last carried values.
Exprs repeatWhile(Expr condition, ArrayRef<Expr> inits,
                  function_ref<Trip(ArrayRef<Expr> carried)> body);

struct ScanOptions {
  bool reverse = false;
  /// A body that is bound to fail gives no shapes for its rows. So that is an
  /// error at compile time, unless the caller says that there are none.
  bool hasRows = true;
};

/// Runs `body` on each of the `length` rows of `inputs`, and gives the last
/// carried values and then the stacked rows.
Exprs scan(Builder &builder, Dim length, ArrayRef<Expr> inits,
           ArrayRef<Expr> inputs,
           function_ref<Trip(ArrayRef<Expr> carried, ArrayRef<Expr> rows)> body,
           ScanOptions options = {});

/// Puts back the variables that `loop` has changed, so that it can run again.
void undoWrites(Builder &builder, Operation *loop);

/// `values`, with the gradients by `inputs` that `backward` makes of their own.
Exprs withGradients(ArrayRef<Expr> values, ArrayRef<Expr> inputs,
                    function_ref<Exprs(ArrayRef<Expr> seeds)> backward);

/// `value`, with the gradients by `inputs` that `backward` makes of its own.
Expr withGradient(Expr value, ArrayRef<Expr> inputs,
                  function_ref<Exprs(Expr seed)> backward);

} // namespace kiln::build

#endif // KILN_BUILDER_CONTROLFLOW_H
