//===- KernelFamilies.h - One kernel for nests that differ in numbers -----===//
//
// Layers with their own scalars, the pieces of a concat and the steps of an
// unrolled loop would each need a kernel. A model of the usual size gets those,
// since known numbers make slightly better code. In a larger one, the numbers
// that have been seen to differ become arguments.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_CONVERSION_KERNELFAMILIES_H
#define KILN_LIB_CONVERSION_KERNELFAMILIES_H

#include "Nest.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/DenseSet.h"

namespace kiln {

/// The offsets that were taken out of a nest, each with the symbol in its
/// place.
using OpenedOffsets = SmallVector<std::pair<Dim, Dim>, 0>;

class KernelFamilies {
public:
  /// `maxVariants` kernels may be made that are like an earlier one.
  explicit KernelFamilies(int64_t maxVariants) : variantsLeft(maxVariants) {}

  /// Notes `nest`. Once the variants are used up, this replaces the offsets
  /// that differ within its family by symbols, and such splats by loads whose
  /// `buffer` is the splat.
  OpenedOffsets generalize(Nest &nest);

private:
  /// Hashes stand for all that is compared. They only guide the choice, and
  /// the code is right whatever that is.
  struct Family {
    /// For each node: its number in the first nest, and whether that varies.
    SmallVector<llvm::hash_code, 0> numbers;
    llvm::BitVector varies;
  };

  DenseMap<std::pair<llvm::hash_code, size_t>, Family> families;
  /// The nests that have kept their numbers.
  llvm::DenseSet<llvm::hash_code> variants;
  int64_t variantsLeft;
};

} // namespace kiln

#endif // KILN_LIB_CONVERSION_KERNELFAMILIES_H
