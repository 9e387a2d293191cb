//===- Definitions.h - The functions that define custom ops ---------------===//

#ifndef KILN_LIB_BUILDER_DEFINITIONS_H
#define KILN_LIB_BUILDER_DEFINITIONS_H

#include "Kiln/IR/KilnOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringMap.h"

namespace kiln::build {

/// On a function: the op that it defines if not the one of its own name, its C
/// function, its gradient, and the node's attributes that mean nothing to it.
inline constexpr llvm::StringLiteral kOpAttr = "kiln.op",
                                     kSymbolAttr = "kiln.symbol",
                                     kGradientAttr = "kiln.gradient",
                                     kIgnoreAttr = "kiln.ignore";

/// On an argument: the node's attribute that gives it, and its value without.
inline constexpr llvm::StringLiteral kAttributeAttr = "kiln.attribute",
                                     kDefaultAttr = "kiln.default";

/// The size that stands for any number of axes.
inline constexpr llvm::StringLiteral kAnyAxes = "...";

/// Parses and checks a file of definitions. Each function then has a body that
/// calls no other, and that holds its gradient.
mlir::OwningOpRef<mlir::ModuleOp>
readDefinitions(MLIRContext *context, StringRef text, StringRef origin);

/// The attribute that gives `argument`, or "" if that is an input of the node.
StringRef getAttributeName(mlir::BlockArgument argument);

/// The `kiln.default` of `argument`, if it has one that is a number, an array
/// of numbers or a string.
std::optional<Tensor> getDefault(mlir::BlockArgument argument);

/// Whether `argument` is an attribute whose name can serve as a size.
bool givesSize(mlir::BlockArgument argument);

/// The values of a definition's symbols.
using SizeBindings = llvm::StringMap<Dim>;

/// Gives each symbol that is a whole size of `declared`, and has no value yet,
/// the size at its place in `actual`.
void bindSizes(ArrayRef<Dim> declared, ArrayRef<Dim> actual,
               SizeBindings &sizes);

/// Replaces all symbols at once, so the result may use the same names.
Shape substitute(ArrayRef<Dim> declared, const SizeBindings &sizes);

/// Refuses `sizes` that would give a tensor of `definition` an invalid shape.
void checkInlinedShapes(mlir::func::FuncOp definition,
                        const SizeBindings &sizes);

/// Copies the body of `definition`, and returns what that returns. The types of
/// `arguments` are those declared, under `sizes`.
SmallVector<Value> inlineDefinition(OpBuilder &ops, Location location,
                                    mlir::func::FuncOp definition,
                                    ValueRange arguments,
                                    const SizeBindings &sizes);

} // namespace kiln::build

#endif // KILN_LIB_BUILDER_DEFINITIONS_H
