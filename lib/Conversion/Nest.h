//===- Nest.h - A fusion as loops and an expression -----------------------===//
//
// This is the last form that has symbolic sizes, so it is where strides can be
// compared and loops merged.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_CONVERSION_NEST_H
#define KILN_LIB_CONVERSION_NEST_H

#include "Kiln/Fusion/StridedView.h"

#include <memory>

namespace kiln {

/// A padded axis that a window slides along. The coordinate is
/// `outputLoop * step + tapLoop * dilation - low`.
struct PaddedAxis {
  int64_t outputLoop, tapLoop;
  int64_t step, dilation;
  Dim low, high, size, stride;
};

/// The axis of a packed operand that is cut into panels.
struct PanelAxis {
  int64_t loop, width;
  Dim count, stride;
  /// The distance between the columns of a panel.
  int64_t step;
};

/// One value for each point of a nest's loops.
struct Node {
  enum class Kind : uint8_t {
    Load,        ///< The element of `buffer` at the position.
    Position,    ///< The position itself, as `iota` gives.
    Gather,      ///< As Load, `gatherStride` further for each unit of index.
    Tiles,       ///< The `winograd_output` op, of `buffer`.
    Leaf,        ///< The `constant` or `size` op.
    Elementwise, ///< The op, on the operands.
    Reduction    ///< The operands' product, combined over the reduction loops.
  };
  Kind kind;
  DType type;
  Operation *op = nullptr;
  SmallVector<Node *, 2> operands;
  Combiner combiner = Combiner::Add;

  /// The position is `offset` plus each loop's index times its stride, plus the
  /// parts of padded and panel axes, whose loops have no stride here. Only the
  /// first three kinds have one.
  Value buffer;
  Dim offset;
  Shape strides;
  SmallVector<PaddedAxis, 0> paddedAxes;
  std::optional<PanelAxis> panelAxis;
  Dim gatherSize, gatherStride;
};

struct Nest {
  /// Each loop's trip count. The first `parallelCount`, at least one, are
  /// parallel and the rest reduce.
  Shape sizes;
  int64_t parallelCount = 0;
  /// Operands come before their users.
  SmallVector<std::unique_ptr<Node>> nodes;
  Node *result = nullptr;
  /// Where the result goes: a Load without a buffer.
  Node *destination = nullptr;
  /// Whether the result varies along the reduction loops, as softmax's does.
  bool storesEveryPoint = false;
};

/// A tensor that is a view of a buffer.
struct Memory {
  Value buffer;
  StridedView view;
};

/// Where `value` is, which fusion has seen to it is in memory.
Memory getMemory(Value value);

/// Where the op that does a fusion's work writes. `root` is the last op, which
/// may be a transpose to write through.
StridedView getDestination(Operation *root);

/// The nests that together write the result of `fusion`. For a scatter, that is
/// the copy of its input. Buffers are arguments of the fusion's body.
SmallVector<Nest, 1> buildNests(FusionOp fusion);

/// Puts the loops in `reduces` last, drops those of one trip, and merges
/// neighbours that every position steps through as one. With `keepsLast`, the
/// last of `reduces` is a loop within one step of the others, and stays apart.
void simplifyLoops(Nest &nest, ArrayRef<int64_t> reduces, bool keepsLast);

} // namespace kiln

#endif // KILN_LIB_CONVERSION_NEST_H
