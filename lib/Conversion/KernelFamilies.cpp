//===- KernelFamilies.cpp - One kernel for nests that differ in numbers ---===//

#include "KernelFamilies.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace kiln;

static ConstantOp getSplat(const Node &node) {
  return llvm::dyn_cast_or_null<ConstantOp>(node.op);
}

static llvm::hash_code hashNumber(const std::unique_ptr<Node> &node) {
  ConstantOp splat = getSplat(*node);
  return splat ? mlir::hash_value(mlir::Attribute(splat.getValue()))
               : hash_value(node->offset);
}

static llvm::hash_code hashAllButNumbers(const Nest &nest) {
  llvm::hash_code hash = llvm::hash_combine(
      llvm::hash_combine_range(nest.sizes), nest.parallelCount);
  for (const auto &node : nest.nodes)
    hash = llvm::hash_combine(
        hash, node->kind, node->type, llvm::hash_combine_range(node->strides),
        node->op ? node->op->getName().getAsOpaquePointer() : nullptr);
  return hash;
}

OpenedOffsets KernelFamilies::generalize(Nest &nest) {
  auto numbers = llvm::map_to_vector<0>(nest.nodes, hashNumber);
  llvm::hash_code likeness = hashAllButNumbers(nest);
  auto [found, isFirst] = families.try_emplace({likeness, numbers.size()});
  Family &family = found->second;
  if (isFirst)
    family = {numbers, llvm::BitVector(numbers.size())};
  for (size_t index : llvm::seq(numbers.size()))
    if (numbers[index] != family.numbers[index])
      family.varies.set(index);

  llvm::hash_code variant =
      llvm::hash_combine(likeness, llvm::hash_combine_range(numbers));
  if (variants.contains(variant))
    return {};
  if (isFirst || variantsLeft > 0) {
    variantsLeft -= !isFirst;
    variants.insert(variant);
    return {};
  }

  OpenedOffsets opened;
  for (unsigned index : family.varies.set_bits()) {
    Node &node = *nest.nodes[index];
    if (ConstantOp splat = getSplat(node)) {
      node.kind = Node::Kind::Load;
      node.op = nullptr;
      node.buffer = splat;
      node.strides.assign(nest.sizes.size(), 0);
      continue;
    }
    Dim symbol = Dim::symbol(("\1offset" + Twine(index)).str());
    opened.emplace_back(symbol, std::exchange(node.offset, symbol));
  }
  return opened;
}
