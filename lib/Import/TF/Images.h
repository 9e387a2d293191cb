//===- Images.h - What the ops on images share ----------------------------===//

#ifndef KILN_LIB_IMPORT_TF_IMAGES_H
#define KILN_LIB_IMPORT_TF_IMAGES_H

#include "Node.h"
#include "kiln/Builder/Windows.h"

namespace kiln::tf {

/// Where a node's images have their channels. kiln has them last, so an op with
/// channels first stands between two transposes, which the layout pass cancels.
class Layout {
public:
  /// Channels last, for an op that has no `data_format`.
  explicit Layout(int64_t rank) : rank(rank) {}
  /// `rank` is needed only for a format that does not name each axis.
  explicit Layout(Node &node, int64_t rank = 0);

  int64_t getRank() const { return rank; }
  int64_t getChannelAxis() const { return hasChannelsFirst ? 1 : -1; }

  Expr toKiln(Expr x) const;
  Shape toKiln(ArrayRef<Dim> shape) const;
  Expr fromKiln(Expr x) const;

  /// The spatial part of a list, called `name`, that has an entry for each axis
  /// and `neutral` for the batch and the channels.
  Axes getSpatial(ArrayRef<int64_t> list, StringRef name,
                  int64_t neutral = 1) const;

  /// A window with the node's padding, and with `strides` for each axis.
  WindowOptions getWindow(Node &node, ArrayRef<int64_t> strides) const;

private:
  int64_t rank;
  bool hasChannelsFirst = false;
};

/// The product of `dy` and the Jacobian of `forward` at `x`. A gradient op that
/// is made of its forward op this way gets the code that `--grad` would get.
Expr backpropagate(Expr x, Expr dy, function_ref<Expr(Expr)> forward);
/// The same for a `forward` that is linear in an operand of `shape`.
Expr backpropagate(ArrayRef<Dim> shape, Expr dy,
                   function_ref<Expr(Expr)> forward);

/// The height and the width in input `index`, which `name` names.
Shape getImageSize(Node &node, int64_t index, StringRef name);

/// C's `round`, where a half goes away from zero.
Expr roundHalfAway(Expr x);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_IMAGES_H
