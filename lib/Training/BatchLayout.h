//===- BatchLayout.h - Where the rows of a batch are in each tensor -------===//
//
// Each rank runs the same graph on its own rows. A tensor whose shape mentions
// the batch is sharded: ranks hold parts of what one process would. Any other
// is the same on every rank.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_TRAINING_BATCHLAYOUT_H
#define KILN_LIB_TRAINING_BATCHLAYOUT_H

#include "Kiln/IR/KilnOps.h"

#include "llvm/ADT/MapVector.h"

namespace kiln::build {

class BatchLayout {
public:
  /// Refuses an entry in which one row can affect another, other than through a
  /// sum, minimum or maximum over all of them.
  explicit BatchLayout(mlir::func::FuncOp entry);

  /// The open first sizes of the inputs, which all stand for the batch.
  ArrayRef<StringRef> getSymbols() const { return symbols; }

  bool mentionsBatch(Dim size) const;
  bool isSharded(Value tensor) const { return findAxis(tensor).has_value(); }

  /// The axis with the batch holds all the rows, one after another, this many
  /// times over: `seq` times, once [seq, batch] has been flattened.
  Dim getRounds(Value tensor) const { return rounds.lookup_or(tensor, 1); }

  /// Whether `op` should see only this rank's rows: an index into them, or an
  /// extreme that nothing but a check reads.
  bool isLocal(Operation *op) const;

  /// Whether `op` is part of an index that follows from this rank's own numbers
  /// for its rows, or its count of them.
  bool followsRowNumbers(Operation *op) const { return differing.contains(op); }

  /// Whether `op`, a `reduce` or a `dot`, combines the rows.
  bool combinesRows(Operation *op) const;

  /// The gathers and scatters along the batch. Only their indices can tell
  /// whether each row keeps to itself.
  ArrayRef<Operation *> getLookups() const { return lookups; }

  std::optional<int64_t> findAxis(Value tensor) const;
  /// The size along the axis with the batch, for a batch of one row.
  std::optional<Dim> getSizeOfRow(Value tensor) const;

private:
  void findCheckedOnly(mlir::func::FuncOp entry);
  void findRowIndices(mlir::func::FuncOp entry);
  bool indexesRows(Operation *op) const;
  bool keepsRowsApart(Operation *op) const;
  void visit(Operation *op);
  void visitRegions(Operation *op);
  void link(Operation *op, Value a, Value b);
  void findRounds();

  SmallVector<StringRef> symbols;
  SmallVector<Operation *> lookups;
  llvm::DenseSet<Operation *> checkedOnly, differing;
  /// The tensors that `op` gives the same order of rows as a key.
  struct Link {
    Value other;
    Operation *op;
  };
  llvm::MapVector<Value, SmallVector<Link, 2>> links;
  DenseMap<Value, Dim> rounds;
};

} // namespace kiln::build

#endif // KILN_LIB_TRAINING_BATCHLAYOUT_H
