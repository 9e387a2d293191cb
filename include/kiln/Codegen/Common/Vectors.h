//===- Vectors.h - Vectors with some lanes in use -------------------------===//

#ifndef KILN_CODEGEN_COMMON_VECTORS_H
#define KILN_CODEGEN_COMMON_VECTORS_H

#include "kiln/Codegen/Common/Emitter.h"

namespace kiln::codegen {

/// A vector of `width` lanes, of which the first `active` matter. The rest
/// never touch memory, and load as zero. On a GPU, all lanes are active.
struct Lanes {
  int64_t width;
  Int active;

  bool isFull() const { return active.is(width); }
};

inline bool isVector(Value value) {
  return isa<mlir::VectorType>(value.getType());
}

/// `element`, or a vector of it as wide as `like`.
Type withElementType(Type like, Type element);

/// Repeats a scalar; leaves a vector as it is.
Value splat(Emitter &e, Value value, int64_t width);

/// A constant of a scalar or vector type.
Value getFloat(Emitter &e, Type type, double value);
Value getInteger(Emitter &e, Type type, int64_t value);

/// 0, 1, 2, ... in `type`.
Value getLaneNumbers(Emitter &e, Type type, int64_t width);
Value getMask(Emitter &e, Lanes lanes);

/// Lane `i` is the element of `type` at `pointer + i * stride`.
Value loadLanes(Emitter &e, Type type, Value pointer, Int stride, Lanes lanes);
void storeLanes(Emitter &e, Value vector, Value pointer, Int stride,
                Lanes lanes);

/// Lane `i` is the element of `type` at `pointer + positions[i]`.
Value gatherLanes(Emitter &e, Type type, Value pointer, Value positions,
                  Lanes lanes);

/// Combines all the lanes of `vector`, pairwise.
Value reduceLanes(Emitter &e, Value vector,
                  function_ref<Value(Value, Value)> combine);

/// Transposes as many vectors as each has lanes.
void transposeBlock(Emitter &e, Values &rows);

/// Covers `[0, count)` with full vectors, and then a partial one.
void forEachLanes(Emitter &e, Int count, int64_t width,
                  function_ref<void(Int first, Lanes)> body);

} // namespace kiln::codegen

#endif // KILN_CODEGEN_COMMON_VECTORS_H
