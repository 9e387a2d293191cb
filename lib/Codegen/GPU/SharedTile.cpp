//===- SharedTile.cpp - A matrix in shared memory -------------------------===//

#include "SharedTile.h"

namespace kiln::codegen::cuda {

/// The rows after which every swizzle repeats.
static constexpr int64_t kPeriod = kLineBytes / kVectorBytes;

Coordinate &Coordinate::operator+=(Int step) {
  if (std::optional<int64_t> known = step.asConstant())
    constant += *known;
  else
    variable = variable + step;
  return *this;
}

SharedTile SharedTile::get(Type type, int64_t rows, int64_t columns,
                           int64_t unit) {
  int64_t bytes = columns * getBytes(type);
  bytes = int64_t(bytes < kLineBytes ? llvm::PowerOf2Ceil(bytes)
                                     : llvm::alignTo(bytes, kLineBytes));
  return {type, rows, bytes / getBytes(type), unit};
}

Value SharedTile::getAddress(KernelEmitter &e, Value base, Coordinate row,
                             Coordinate column) const {
  int64_t rowBytes = columns * getBytes(type);
  Int byte = column.variable * getBytes(type);
  int64_t immediate = column.constant * getBytes(type);
  if (unit > 0) {
    int64_t span = std::min(rowBytes, kLineBytes);
    Int line = (row.variable + row.constant % kPeriod) / (kLineBytes / span);
    // The XOR changes no bit above a line's.
    byte = e.wrap(mlir::arith::XOrIOp::create(
        e, e.getValue(byte + immediate % kLineBytes),
        e.getValue(line % (span / unit) * unit)));
    immediate -= immediate % kLineBytes;
  }
  Type i8 = e.getI8Type();
  return e.advance(e.advance(base, i8, row.variable * rowBytes + byte), i8,
                   immediate + row.constant * rowBytes);
}

} // namespace kiln::codegen::cuda
