//===- Symbols.h - Sizes that depend on data ------------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_SYMBOLS_H
#define KILN_DIALECTS_KILN_IR_SYMBOLS_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// The symbols that `op` itself defines: those of a `bind`, or in `binds`.
SmallVector<StringRef> getDefinedSymbols(Operation *op);

/// Appends the symbols in the types and attributes of `op`, but not of the ops
/// in its regions.
void collectSymbols(Operation *op, SmallVectorImpl<StringRef> &names);

/// A symbol name that begins with `stem` and that nothing in `context` has yet.
std::string createSymbolName(MLIRContext *context, StringRef stem);

/// Rewrites the sizes in `op` and all that it holds.
void replaceSizes(Operation *op,
                  function_ref<std::optional<Dim>(Dim)> replacement);

/// Gives new names to the symbols that `clones` define, at any depth, so that
/// they can stand in one function with the ops that they were cloned from.
void renameDefinedSymbols(ArrayRef<Operation *> clones);

/// Checks that each symbol in `entry` is an open dimension or is in scope.
LogicalResult verifySymbolScopes(mlir::func::FuncOp entry);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_SYMBOLS_H
