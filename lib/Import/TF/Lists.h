//===- Lists.h - Lists of tensors, as one tensor --------------------------===//
//
// Each function gives a new list, and leaves its operand as it was. All the
// items of a list have one shape.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_LISTS_H
#define KILN_LIB_IMPORT_TF_LISTS_H

#include "Objects.h"

namespace kiln::tf {

/// What a trip of a loop does to a list that the loop carries. If that is to
/// write or take just one item, the list can be a scan's rows instead.
struct Watch {
  enum Use : uint8_t { None, Push, Set, Pop, Other };

  Use use = None;
  /// The list before the first trip.
  Binding initial;
  /// Whether the loop deals in rows, so that the list is only a token.
  bool isStreamed = false;
  /// Whether a Pop may take it that the items are still those of `initial`.
  bool isTrusted = false;
  bool hasTrusted = false;

  Binding item;
  Expr index;
  bool grows = false;
};

/// A copy to make another object of. For a watch, this is a use like any other.
Object copyUnwatched(const Object &object);

/// What the model says of the items of a list: its shape, and the type.
struct ItemHint {
  std::optional<Shape> shape;
  std::optional<DType> type;
};

/// Reads an `element_shape` operand, as far as it is known.
std::optional<Shape> readItemShape(Expr shape);

/// A list of `length` zeros.
Binding makeBlankList(Builder &builder, Dim length,
                      std::optional<Shape> itemShape);
/// A list of the rows of each leaf of `items`.
Binding makeList(Binding items);

Dim getLength(const Binding &list);
std::optional<Shape> getItemShape(const Binding &list);
/// All the items of a list of tensors, as one.
Expr stackItems(const Binding &list, const ItemHint &hint);

Binding getItem(const Binding &list, Expr index, const ItemHint &hint);
/// With `grows`, an index past the end makes the list longer.
Binding setItem(const Binding &list, Expr index, const Binding &item,
                bool grows);
Binding pushItem(const Binding &list, const Binding &item);
/// Gives the shorter list, and the item.
std::pair<Binding, Binding> popItem(const Binding &list, const ItemHint &hint);

/// `count` items from `start`, which are known to be there.
Binding sliceList(const Binding &list, Dim start, Dim count);
Binding concatLists(const Binding &first, const Binding &second);
/// Drops items from the end, or adds zeros.
Binding resizeList(const Binding &list, Dim length);

Expr gatherItems(const Binding &list, Expr indices, const ItemHint &hint);
/// Sets an item to each row of `rows`, or with `adds` adds the row to it.
Binding scatterItems(const Binding &list, Expr indices, Expr rows, bool grows,
                     bool adds = false);

/// The items joined along their first axis, and the size of that for each.
std::pair<Expr, Expr> concatItems(const Binding &list, const ItemHint &hint);
/// The inverse: the pieces of `x` with the `lengths`, as rows.
Expr splitIntoItems(Expr x, Expr lengths);

/// The sum of two lists, if one is zero but for one item.
std::optional<Binding> addSparseList(const Binding &a, const Binding &b);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_LISTS_H
