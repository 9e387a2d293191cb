//===- LaunchTable.cpp - A run of launches as data ------------------------===//

#include "LaunchTable.h"

namespace LLVM = mlir::LLVM;

namespace kiln::codegen::cpu {

LLVM::LLVMFuncOp LaunchTable::emitPlayer(ModuleEmitter &module,
                                         mlir::MLIRContext *context,
                                         bool isForGPU) {
  Type pointer = LLVM::LLVMPointerType::get(context);
  Type i64 = mlir::IntegerType::get(context, 64);
  LLVM::LLVMFuncOp player =
      module.addFunction(isForGPU ? "kiln.play_on_gpu" : "kiln.play", {},
                         {pointer, pointer, i64, pointer, pointer, i64});
  Emitter e(module, player);
  Value fields = e.getArgument(1), values = e.getArgument(3),
        table = e.getArgument(4);
  Values arguments = {e.getArgument(0), fields};
  if (isForGPU)
    arguments.push_back(e.getArgument(2));
  auto type = LLVM::LLVMFunctionType::get(
      e.getType<LLVM::LLVMVoidType>(),
      llvm::to_vector(ValueRange(arguments).getTypes()));

  auto read = [&](Int position) {
    Type number = e.getI16Type();
    return e.wrap(e.load(number, e.advance(table, number, position)));
  };
  auto launch = [&](Int, ValueRange carried) {
    Int start = e.wrap(carried.front()), count = read(start);
    e.loop(0, count, 1, [&](Int index) {
      Value value =
          e.load(i64, e.advance(values, i64, read(start + index + 2)));
      e.store(value, e.advance(fields, i64, index));
    });
    Values operands = {
        e.load(pointer, e.advance(values, i64, read(start + 1)))};
    llvm::append_range(operands, arguments);
    LLVM::CallOp::create(e, type, operands);
    return Values{e.getValue(start + count + 2)};
  };
  e.loop(0, e.wrap(e.getArgument(5)), 1, e.getValue(0), launch);
  LLVM::ReturnOp::create(e, ValueRange());
  return player;
}

void LaunchTable::append(size_t number) {
  table += {char(number), char(number >> 8)};
}

bool LaunchTable::tryBeginLaunch(size_t argumentCount) {
  if (indices.size() + 1 + argumentCount > kMaxValues)
    return false;
  ++launchCount;
  append(argumentCount);
  return true;
}

void LaunchTable::add(const void *key, function_ref<Value()> compute) {
  auto [index, isNew] = indices.try_emplace(key, indices.size());
  if (isNew)
    e.storeField(compute(), values, int64_t(index->second));
  append(index->second);
}

void LaunchTable::play(LLVM::LLVMFuncOp player, Value context, Value fields,
                       int64_t device) {
  LLVM::GlobalOp numbers = e.module.getString(table);
  numbers.setAlignment(2);
  LLVM::CallOp::create(e, player,
                       ValueRange{context, fields, e.getValue(device), values,
                                  LLVM::AddressOfOp::create(e, numbers),
                                  e.getValue(launchCount)});
}

} // namespace kiln::codegen::cpu
