//===- SharedTile.h - A matrix in shared memory ---------------------------===//

#ifndef KILN_LIB_CODEGEN_GPU_SHAREDTILE_H
#define KILN_LIB_CODEGEN_GPU_SHAREDTILE_H

#include "KernelEmitter.h"

namespace kiln::codegen::cuda {

/// The bytes that cover each bank of shared memory once.
inline constexpr int64_t kLineBytes = 128;

inline int64_t getBytes(Type type) { return type.getIntOrFloatBitWidth() / 8; }

/// A row or column, with the part that is known now kept apart, since that can
/// be an instruction's immediate offset.
struct Coordinate {
  Coordinate(Int index = 0) { *this += index; }
  Coordinate &operator+=(Int step);
  Coordinate operator+(Int step) const { return Coordinate(*this) += step; }
  Int get() const { return variable + constant; }

  Int variable;
  int64_t constant = 0;
};

/// Where the elements of a row-major matrix lie.
struct SharedTile {
  /// A tile with room for `columns`, in which pieces of `unit` bytes change
  /// places by an XOR with the row. The same piece of neighbouring rows is then
  /// in different banks. A unit of 0 leaves the rows as they are.
  static SharedTile get(Type type, int64_t rows, int64_t columns, int64_t unit);

  int64_t getSize() const { return rows * columns * getBytes(type); }
  Value getAddress(KernelEmitter &e, Value base, Coordinate row,
                   Coordinate column) const;

  Type type;
  int64_t rows = 0, columns = 0;
  int64_t unit = 0;
};

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_SHAREDTILE_H
