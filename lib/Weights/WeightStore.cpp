//===- WeightStore.cpp - Tensors that the IR names ------------------------===//

#include "kiln/Weights/WeightStore.h"

using namespace kiln;

std::string WeightStore::addDerived(StringRef stem, Tensor value) {
  std::string key;
  do
    key = (stem + "#" + Twine(nextNumber++)).str();
  while (entries.contains(key));
  set(key, std::move(value));
  return key;
}

const Tensor *WeightStore::find(StringRef key) const {
  auto it = entries.find(key);
  return it == entries.end() ? nullptr : &it->second;
}

void WeightStore::retain(function_ref<bool(StringRef)> isLive) {
  for (auto &entry : llvm::make_early_inc_range(entries))
    if (!isLive(entry.getKey()))
      entries.erase(entry.getKey());
}
