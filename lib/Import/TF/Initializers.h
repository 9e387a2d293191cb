//===- Initializers.h - The nodes that give variables their first values --===//
//
// They run in the interpreter. They take no inputs, and random numbers follow
// from the seed alone, so every instance would compute the same values; and
// this way a variable that is never written again is a constant.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_INITIALIZERS_H
#define KILN_LIB_IMPORT_TF_INITIALIZERS_H

#include "Model.h"
#include "kiln/Interpreter/Interpreter.h"

#include "llvm/ADT/StringSet.h"

namespace kiln::tf {

/// The initializers that have yet to run.
class Initializers {
public:
  /// The members of the groups `targets` that can set a variable. The others
  /// fill lookup tables and the like, which are no reason to refuse the model.
  /// `source` is what has named the targets.
  Initializers(const Model &model, ArrayRef<std::string> targets,
               StringRef source);

  bool empty() const { return pending.empty(); }

  /// Takes those that read no variable which another is yet to set. No edge
  /// gives that order: TensorFlow tests for a value instead.
  SmallVector<std::string> takeReady(const llvm::StringSet<> &initialized);

private:
  SmallVector<const proto::Node *> findNeeded(const proto::Node &node);
  void countVisits(int64_t count);

  const Model &model;
  SmallVector<const proto::Node *> pending;
  int64_t numVisits = 0;
};

/// Runs the imported initializers `entry` on `values`. Throws a BuildError if
/// they fail, or take far longer than the variables that they set explain.
void runInitializers(const Model &model, mlir::func::FuncOp entry,
                     VariableValues &values);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_INITIALIZERS_H
