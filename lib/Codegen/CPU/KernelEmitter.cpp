//===- KernelEmitter.cpp - The two functions of a kernel ------------------===//

#include "KernelEmitter.h"

#include "kiln/abi.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <cstddef>

using namespace mlir;

namespace kiln::codegen::cpu {

/// Less work than this costs more to hand to another core than to do.
static constexpr int64_t kMinCyclesPerThread = 8000;

KernelEmitter::KernelEmitter(ModuleEmitter &module, LLVM::LLVMFuncOp function,
                             func::FuncOp kernel, LLVM::LLVMFuncOp task)
    : KernelBody(module, function), task(task), isTask(function == task) {
  for (BlockArgument argument : kernel.getArguments())
    arguments[argument] = loadField(
        argument.getType().isIndex() ? getI64Type() : getPointerType(),
        getArgument(isTask ? 0 : 1), argument.getArgNumber());
}

LLVM::LLVMFuncOp
KernelEmitter::emit(ModuleEmitter &module, func::FuncOp kernel,
                    function_ref<void(KernelEmitter &)> generate) {
  Type pointer = LLVM::LLVMPointerType::get(kernel.getContext());
  Type i64 = IntegerType::get(kernel.getContext(), 64);
  LLVM::LLVMFuncOp task =
      module.addFunction(kernel.getName() + ".task", {}, {pointer, i64, i64});
  LLVM::LLVMFuncOp launch =
      module.addFunction(kernel.getName() + ".launch", {}, {pointer, pointer});
  for (LLVM::LLVMFuncOp function : {task, launch}) {
    KernelEmitter e(module, function, kernel, task);
    generate(e);
    LLVM::ReturnOp::create(e, ValueRange());
  }
  return launch;
}

Int KernelEmitter::getSize(OpFoldResult size) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return *constant;
  return wrap(lookUp(cast<Value>(size)));
}

void KernelEmitter::launch(Int count, Int cycles) {
  Value context = getArgument(0), fields = getArgument(1);
  Int grain = ceilDiv(kMinCyclesPerThread, max(cycles, 1));
  when(isLess(0, count), [&] {
    when(isLess(count, grain * 2), [&] {
      LLVM::CallOp::create(*this, task,
                           ValueRange{fields, getValue(0), getValue(count)});
    });
    when(isLess(grain * 2 - 1, count), [&] {
      callService(offsetof(kiln_abi_services, parallel_for), {},
                  {context, LLVM::AddressOfOp::create(*this, task), fields,
                   getValue(count), getValue(grain)});
    });
  });
}

void KernelEmitter::forEachItem(ArrayRef<Int> grid, Int cycles,
                                function_ref<void(ArrayRef<Int>)> body) {
  if (!isTask)
    return launch(product(grid), cycles);

  // Only the first item is found by division. The rest are counted off.
  auto axes = llvm::filter_to_vector(
      llvm::seq(grid.size()), [&](size_t axis) { return !grid[axis].is(1); });
  Int begin = wrap(getArgument(1)), end = wrap(getArgument(2));
  SmallVector<Int> item = delinearize(begin, grid);
  Values first;
  for (size_t axis : axes)
    first.push_back(getValue(item[axis]));
  loop(begin, end, 1, first, [&](Int, ValueRange counters) {
    for (auto [axis, counter] : llvm::zip(axes, counters))
      item[axis] = wrap(counter);
    body(item);

    Values next(axes.size());
    Int carry = 1;
    for (size_t i : llvm::reverse(llvm::seq(axes.size()))) {
      Int counter = item[axes[i]] + carry;
      if (i > 0) {
        Value fits = isLess(counter, grid[axes[i]]);
        counter = select(fits, counter, 0);
        carry = select(fits, 0, 1);
      }
      next[i] = getValue(counter);
    }
    return next;
  });
}

} // namespace kiln::codegen::cpu
