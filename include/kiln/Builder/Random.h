//===- Random.h - Random numbers from explicit keys -----------------------===//
//
// Each element is a hash of a key and its own position, in ordinary integer
// ops. So the numbers fuse with their users, and are the same for any number of
// threads and in the interpreter. A key is a u64 scalar, and serves one draw.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_RANDOM_H
#define KILN_BUILDER_RANDOM_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// A model's generator is these two internal i64 scalars.
inline constexpr llvm::StringLiteral kSeedVariable = "kiln.random.seed";
inline constexpr llvm::StringLiteral kCounterVariable = "kiln.random.counter";

/// Takes a new key from the model's generator, which it advances.
Expr drawKey(Builder &builder);

/// Sets the seed that the generator starts with, if `module` has one.
void setSeed(mlir::ModuleOp module, int64_t seed);

/// An independent key for each value of the integer scalar `index`.
Expr deriveKey(Expr key, Operand index);

/// u64 elements.
Expr randomBits(Expr key, ArrayRef<Dim> shape);

/// In [0, 1).
Expr randomUniform(Expr key, ArrayRef<Dim> shape, DType type);

/// Of mean 0 and standard deviation 1.
Expr randomNormal(Expr key, ArrayRef<Dim> shape, DType type);

/// The part of that distribution that lies in [-2, 2].
Expr randomTruncatedNormal(Expr key, ArrayRef<Dim> shape, DType type);

/// Bools that are true with the float `probability`, broadcast to `shape`.
Expr randomBernoulli(Expr key, ArrayRef<Dim> shape, Expr probability);

struct Dropout {
  Expr result;
  /// True for the elements that are kept.
  Expr mask;
};

/// Zeroes each element with the probability `ratio`, a float scalar, and
/// divides the others by `1 - ratio`.
Dropout dropout(Expr key, Expr x, Expr ratio);

} // namespace kiln::build

#endif // KILN_BUILDER_RANDOM_H
