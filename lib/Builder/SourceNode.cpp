//===- SourceNode.cpp - What all importers see of a node ------------------===//

#include "kiln/Builder/SourceNode.h"

#include "Kiln/IR/Symbols.h"
#include "KnownValues.h"
#include "kiln/Builder/DataSizes.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"

using namespace kiln;
using namespace kiln::build;

Expr SourceNode::widen(Expr tensor) const {
  tensor = simplifyShape(tensor);
  return isWidened && isNarrowFloat(tensor.getDType())
             ? convert(tensor, DType::F32)
             : tensor;
}

Expr SourceNode::input(int64_t index) const { return widen(getOperand(index)); }

Expr SourceNode::narrow(Expr result) const {
  return isWidened ? convert(result, getOperand(resultLike).getDType())
                   : result;
}

Expr SourceNode::getScalar(int64_t index) const {
  return toScalar(input(index), "input " + Twine(index));
}

Shape SourceNode::getDims(int64_t index, StringRef what) const {
  Expr list = input(index);
  // A long list is constant, and needs no op for each element.
  if (!isSmall(list) && isInteger(list.getDType()))
    if (std::optional<Shape> known = builder.tryGetDims(list))
      return *known;
  Shape dims;
  for (Expr element : listElements(list, "the operand '" + what + "'"))
    dims.push_back(toInteger(element));
  return dims;
}

Dim SourceNode::getDim(int64_t index, StringRef what) const {
  getScalar(index);
  return getDims(index, what).front();
}

SmallVector<int64_t> SourceNode::getNumbers(int64_t index,
                                            StringRef what) const {
  Shape dims = builder.getDims(input(index), "the operand '" + what + "'");
  std::optional<SmallVector<int64_t>> numbers = asConstants(dims);
  if (!numbers)
    fail("the operand '", what, "' must be constant, but is ", dims,
         "; fix the open dimensions with --dim NAME=SIZE");
  return *numbers;
}

int64_t SourceNode::getNumber(int64_t index, StringRef what) const {
  getScalar(index);
  return getNumbers(index, what).front();
}

namespace {
/// A BuildError that names its node already.
struct NodeError : BuildError {
  using BuildError::BuildError;
};
} // namespace

void build::importAsNode(Builder &builder, StringRef name, StringRef op,
                         function_ref<void()> import) {
  builder.setNode(name);
  try {
    import();
  } catch (const NodeError &) {
    throw;
  } catch (const BuildError &error) {
    NodeError named(
        ("node '" + name + "' (" + op + "): " + error.what()).str());
    named.certainFailure = error.certainFailure;
    throw std::move(named);
  }
}

void build::verifyImported(mlir::ModuleOp module) {
  std::string problem;
  mlir::ScopedDiagnosticHandler handler(
      module.getContext(), [&](mlir::Diagnostic &diagnostic) {
        problem = "node '" + getNodeName(diagnostic.getLocation()).str() +
                  "': " + diagnostic.str();
      });
  if (failed(mlir::verify(module)) ||
      llvm::any_of(module.getOps<mlir::func::FuncOp>(), [](auto entry) {
        return failed(verifySymbolScopes(entry));
      }))
    fail(problem);
}
