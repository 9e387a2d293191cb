//===- Nested.cpp - Regions, and sizes that depend on data ----------------===//

#include "Nested.h"

#include "Kiln/IR/Symbols.h"
#include "KnownValues.h"
#include "kiln/Builder/Ops.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace kiln;
using namespace kiln::build;

//===----------------------------------------------------------------------===//
// Sizes that depend on data
//===----------------------------------------------------------------------===//

Dim build::createDataSymbol(MLIRContext *context) {
  return Dim::symbol(createSymbolName(context, "size"));
}

bool Builder::dependsOnData(Dim size) const {
  SmallVector<StringRef> names;
  size.collectSymbols(names);
  auto *dialect = ops.getContext()->getLoadedDialect<KilnDialect>();
  return llvm::any_of(names, [&](StringRef name) {
    return dialect->getSymbolNames().contains(name);
  });
}

Dim Builder::bindSize(Expr scalar) {
  if (!globalFacts)
    globalFacts = facts;
  Dim size = createDataSymbol(ops.getContext());
  insert<BindOp>(*size.asSymbol(), convert(scalar, DType::I64).getValue());
  return size;
}

void Builder::noteCounter(Expr counter, std::optional<Dim> limit) {
  counters[counter] = limit;
}

/// Makes formulas of the elements of `value`, if they are a few integers.
void Builder::bindElements(Expr value) {
  if (!isInteger(value.getDType()) || !isSmall(value))
    return;
  Fractions elements;
  if (auto it = counters.find(value); it != counters.end()) {
    Dim count = bindSize(value);
    // This cannot fail. It keeps the ops that rely on it inside the loop.
    if (std::optional<Dim> limit = it->second)
      requireAtMost(count + 1, *limit, Message("a loop has too many trips"));
    elements.emplace_back(count);
  } else {
    Expr flat = flatten(convert(value, DType::I64));
    for (int64_t i : llvm::seq(flat.getDim(0).getConstantTerm())) {
      // A symbol is never negative, so a number takes two.
      Expr number = view(take(flat, 0, i, 1), {});
      Dim positive = bindSize(number);
      elements.emplace_back(positive -
                            bindSize(-apply<MaxOp>(number, -kMaxSymbolValue)));
    }
  }
  known->assume(value, std::move(elements));
}

//===----------------------------------------------------------------------===//
// Regions
//===----------------------------------------------------------------------===//

Nested::Nested(Builder &builder, ArrayRef<mlir::Type> argumentTypes)
    : builder(builder), facts(builder.facts), lastLocation(builder.location) {
  builder.known->effort.countRegion(builder.location, builder.known->getDepth(),
                                    /*isLoop=*/!argumentTypes.empty());
  if (!builder.globalFacts)
    builder.globalFacts = facts;
  mlir::OperationState state(builder.location, IfOp::getOperationName());
  state.addRegion()->emplaceBlock();
  holder = builder.ops.create(state);
  for (mlir::Type type : argumentTypes)
    getBlock().addArgument(type, builder.location);
}

Exprs Nested::getArguments() const {
  return llvm::map_to_vector(getBlock().getArguments(), [&](Value argument) {
    return Expr(builder, argument);
  });
}

void Nested::extend(function_ref<void()> build) {
  OpBuilder::InsertionGuard guard(builder.ops);
  llvm::SaveAndRestore location(builder.location);
  llvm::SaveAndRestore guesses(builder.checkedGuesses);
  llvm::SaveAndRestore counters(builder.counters);
  builder.ops.setInsertionPointToEnd(&getBlock());
  builder.known->enterRegion();
  std::swap(facts, builder.facts);
  llvm::scope_exit leave([&] {
    std::swap(facts, builder.facts);
    builder.known->leaveRegion();
    lastLocation = builder.location;
  });
  build();
}

std::optional<BuildError> Nested::extendOrFail(function_ref<void()> build) {
  try {
    extend(build);
    return std::nullopt;
  } catch (const BuildError &error) {
    if (error.certainFailure.empty())
      throw;
    getBlock().clear();
    facts = builder.facts;
    auto ops = OpBuilder::atBlockEnd(&getBlock());
    RequireOp::create(ops, lastLocation, Dim(0), Predicate::EQ, Dim(1),
                      Message(error.certainFailure).getPattern(), Shape());
    return error;
  }
}

bool Nested::isLocal(Dim size) const {
  if (!builder.dependsOnData(size))
    return false;
  SmallVector<StringRef> names;
  size.collectSymbols(names);
  return llvm::any_of(getBlock(), [&](Operation &op) {
    return llvm::any_of(getDefinedSymbols(&op), [&](StringRef name) {
      return llvm::is_contained(names, name);
    });
  });
}

void Nested::finish(ArrayRef<Expr> yielded, mlir::Region &target) {
  auto ops = OpBuilder::atBlockEnd(&getBlock());
  YieldOp::create(ops, holder->getLoc(), llvm::to_vector_of<Value>(yielded));
  target.takeBody(holder->getRegion(0));
}
