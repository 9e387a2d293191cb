//===- Taps.cpp - The tensors that --verify looks at ----------------------===//

#include "Taps.h"

#include "Kiln/Debug/Nodes.h"
#include "Kiln/IR/Backward.h"
#include "Kiln/IR/Extern.h"
#include "Kiln/IR/Quantization.h"
#include "Kiln/IR/Signature.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Support/Text.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SetVector.h"

using namespace kiln;

static std::string describe(Location location) {
  StringRef node = getNodeName(location);
  return (isBackward(location) ? "the gradient of " : "") +
         (node.empty() ? "the op at " + getFilePlace(location)
                       : "node " + quote(node));
}

/// Whether `op` makes whole numbers of floats.
static bool rounds(Operation *op) {
  return isa<FloorOp, CeilOp, RoundOp>(op) ||
         (isPlainComputation(op) && isInteger(getDType(op->getResult(0))));
}

/// The floats that an op which `isReader` reads, at most through views.
static llvm::DenseSet<Value> findFloatsReadBy(mlir::func::FuncOp entry,
                                              bool (*isReader)(Operation *)) {
  llvm::DenseSet<Value> found;
  entry->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>(
      [&](Operation *op) {
        if (isReader(op) || (isView(op) && found.contains(op->getResult(0))))
          for (Value operand : op->getOperands())
            if (isFloat(getDType(operand)))
              found.insert(operand);
      });
  return found;
}

static bool isDiscontinuous(Operation *op) {
  return rounds(op) || isa<CompareOp>(op);
}

static bool isQuantized(Value value) {
  return value.getDefiningOp<QuantizeOp>() != nullptr;
}

static int getDigits(DType type) {
  return type == DType::BF16  ? 8
         : type == DType::F16 ? 11
         : type == DType::F32 ? 24
                              : 53;
}

Taps::Taps(mlir::func::FuncOp entry) {
  // The nearest taps behind each value. One that follows from constants alone
  // has none: the interpreter itself folds that.
  DenseMap<Value, llvm::SmallSetVector<size_t, 2>> behind;
  llvm::DenseSet<Value> varying, covered;
  llvm::DenseSet<Value> rounded = findFloatsReadBy(entry, rounds);
  llvm::DenseSet<Value> sensitive = findFloatsReadBy(entry, isDiscontinuous);
  auto add = [&](Value value, std::string subject) {
    list.push_back({std::move(subject), llvm::to_vector<2>(behind[value]),
                    sensitive.contains(value) || isQuantized(value),
                    isQuantized(value)});
    behind[value].clear();
    behind[value].insert(values.size());
    values.push_back(value);
    covered.insert(value);
  };
  for (auto [input, spec] :
       llvm::zip(entry.getArguments(), getSignature(entry).inputs)) {
    varying.insert(input);
    add(input, "the input " + quote(spec.name));
  }

  entry.getBody().walk([&](Operation *op) {
    llvm::SmallSetVector<size_t, 2> sources;
    bool varies = !isPlainComputation(op) && !isa<OpaqueOp>(op);
    for (Value operand : op->getOperands()) {
      sources.insert_range(behind.lookup(operand));
      varies |= varying.contains(operand) || isa<mlir::BlockArgument>(operand);
    }
    for (Value result : op->getResults()) {
      if (getDigits(getDType(result)) < getDigits(coarsest))
        coarsest = getDType(result);
      if (!varies)
        continue;
      varying.insert(result);
      behind[result] = sources;
      if (isView(op) && covered.contains(op->getOperand(0)))
        covered.insert(result);
      else if (isa<DequantizeOp>(op))
        continue; // A tap would keep its readers from running on the integers.
      else if (leavesItsNode(result) || rounded.contains(result) ||
               isQuantized(result))
        add(result, describe(result.getLoc()));
    }
  });
  for (Value output : entry.front().getTerminator()->getOperands())
    outputs.push_back(covered.contains(output)
                          ? std::optional(behind[output].front())
                          : std::nullopt);
}

SmallVector<std::string> Taps::insert(function_ref<bool(size_t)> isChosen) {
  SmallVector<std::string> symbols;
  for (auto [number, value] : llvm::enumerate(values)) {
    if (!isChosen(number))
      continue;
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    // Each has a symbol of its own, or calls on equal tensors would be merged.
    symbols.push_back("kiln_tap_" + std::to_string(number));
    auto call = ExternOp::create(
        builder, mlir::NameLoc::get(builder.getStringAttr(Twine(number))),
        value.getType(), symbols.back(), value);
    value.replaceAllUsesExcept(call.getResult(0), call);
  }
  return symbols;
}
