//===- WeightStore.h - Tensors that the IR names --------------------------===//

#ifndef KILN_WEIGHTS_WEIGHTSTORE_H
#define KILN_WEIGHTS_WEIGHTSTORE_H

#include "kiln/Weights/Tensor.h"

#include "llvm/ADT/StringMap.h"

namespace kiln {

/// Holds weights outside the IR, where attributes would be hashed, copied and
/// never freed. A model's own weights are kept under the model's names.
class WeightStore {
public:
  /// Adds the entry `key`, or replaces it.
  void set(StringRef key, Tensor value) { entries[key] = std::move(value); }

  /// Adds an entry that the compiler computed, and returns its key: `stem` with
  /// a number that this store has not given out before.
  std::string addDerived(StringRef stem, Tensor value);

  /// The entry `key`, or null.
  const Tensor *find(StringRef key) const;

  /// Frees the entries whose key `isLive` rejects.
  void retain(function_ref<bool(StringRef)> isLive);

  void erase(StringRef key) { entries.erase(key); }

private:
  llvm::StringMap<Tensor> entries;
  int64_t nextNumber = 0;
};

} // namespace kiln

#endif // KILN_WEIGHTS_WEIGHTSTORE_H
