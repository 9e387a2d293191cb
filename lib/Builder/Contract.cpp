//===- Contract.cpp - Matrix products and Einstein sums -------------------===//

#include "kiln/Builder/Ops.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace kiln;
using namespace kiln::build;

/// `kiln.dot`, for operands whose shared axes are known to be equal.
static Expr createDot(Expr a, Expr b) {
  Shape shape(a.getShape().take_front(b.getRank() - 2));
  shape.append({a.getDim(-1), b.getDim(-1)});
  return a.getBuilder().create<DotOp>(a.getValue(), view(b, shape).getValue());
}

static Shape join(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  return llvm::to_vector<4>(llvm::concat<const Dim>(a, b));
}

Expr build::matmul(Expr a, Expr b) {
  Builder &builder = a.getBuilder();
  expectSameType(a, b);
  Message message("cannot multiply ", a.getShape(), " by ", b.getShape());
  if (a.getRank() == 0 || b.getRank() == 0)
    fail(message);
  builder.requireEqual(a.getDim(-1), b.getDim(b.getRank() == 1 ? 0 : -2),
                       message);
  if (b.getRank() == 1)
    return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a.getRank() == 1)
    return squeeze(matmul(unsqueeze(a, {0}), b), {-2});

  ArrayRef<Dim> left = a.getShape().drop_back(2);
  ArrayRef<Dim> right = b.getShape().drop_back(2);
  // One matrix times a batch: swap them, so that the matrix is not repeated.
  if (product(left) == 1 && product(right) != 1) {
    Expr transposed = moveAxis(b, -1, -2);
    return moveAxis(matmul(transposed, moveAxis(a, -1, -2)), -1, -2);
  }

  // Trailing batch axes that `b` would repeat along are just more rows of `a`.
  Shape batch = broadcastShapes(builder, left, right);
  ArrayRef<Dim> shared = batch;
  while (!right.empty() && right.back() == 1) {
    right = right.drop_back();
    shared = shared.drop_back();
  }
  if (right.empty())
    shared = {};
  ArrayRef<Dim> matrix = b.getShape().take_back(2);
  a = broadcastTo(a, join(batch, a.getShape().take_back(2)));
  b = broadcastTo(view(b, join(right, matrix)), join(shared, matrix));
  return createDot(a, b);
}

//===----------------------------------------------------------------------===//
// Einstein sums
//===----------------------------------------------------------------------===//

namespace {
/// A letter's code, or a negative number for an axis of the ellipsis.
using Labels = SmallVector<int64_t>;

struct Term {
  Expr tensor;
  Labels labels;

  int64_t find(int64_t label) const {
    return llvm::find(labels, label) - labels.begin();
  }
  bool has(int64_t label) const { return llvm::is_contained(labels, label); }

  Expr arrange(ArrayRef<int64_t> order) const {
    return transpose(tensor, llvm::map_to_vector(order, [&](int64_t label) {
                       return find(label);
                     }));
  }

  /// Sums over the labels that are not `needed`.
  void keepOnly(ArrayRef<int64_t> needed) {
    Axes axes;
    for (int64_t label : labels)
      if (!llvm::is_contained(needed, label))
        axes.push_back(find(label));
    tensor = reduce(Combiner::Add, tensor, axes, false);
    llvm::erase_if(labels, [&](int64_t label) {
      return !llvm::is_contained(needed, label);
    });
  }
};
} // namespace

static Labels parseLabels(StringRef text, int64_t ellipsisRank) {
  Labels labels;
  for (StringRef rest = text; !rest.empty();) {
    if (ellipsisRank >= 0 && rest.consume_front("...")) {
      llvm::append_range(labels, axisRange(-ellipsisRank, 0));
      ellipsisRank = -1;
      continue;
    }
    if (!llvm::isAlpha(rest.front()))
      fail("the term '", text,
           "' of the equation is malformed, or has more "
           "letters than its operand has axes");
    labels.push_back(rest.front());
    rest = rest.drop_front();
  }
  return labels;
}

/// Leaves each label once, and none on an axis of size 1 that broadcasts.
static void normalize(Term &term, const std::map<int64_t, Dim> &sizes) {
  for (int64_t axis = std::ssize(term.labels) - 1; axis >= 0; --axis) {
    Dim size = sizes.at(term.labels[axis]);
    if (term.tensor.getDim(axis) == 1 && size != 1) {
      term.tensor = squeeze(term.tensor, axis);
      term.labels.erase(term.labels.begin() + axis);
    }
  }
  Shape shape;
  for (int64_t label : term.labels)
    shape.push_back(sizes.at(label));
  term.tensor = view(term.tensor, shape);

  for (int64_t axis = std::ssize(term.labels) - 1; axis >= 0; --axis) {
    int64_t first = term.find(term.labels[axis]);
    if (first == axis)
      continue;
    Dim size = shape[axis];
    Expr square = mergeAxes(moveAxis(term.tensor, axis, first), first, 2);
    term.tensor =
        lookUp(square, iota(square.getBuilder(), size) * (size + 1), first);
    term.labels.erase(term.labels.begin() + axis);
  }
}

static Term contract(Term a, Term b, const Labels &needed) {
  a.keepOnly(llvm::to_vector(llvm::concat<const int64_t>(needed, b.labels)));
  b.keepOnly(llvm::to_vector(llvm::concat<const int64_t>(needed, a.labels)));
  Labels batch, rows, inner, columns;
  for (int64_t label : a.labels)
    (!b.has(label)                       ? rows
     : llvm::is_contained(needed, label) ? batch
                                         : inner)
        .push_back(label);
  for (int64_t label : b.labels)
    if (!a.has(label))
      columns.push_back(label);

  auto chain = [](const Labels &x, const Labels &y, const Labels &z) {
    return llvm::to_vector(llvm::concat<const int64_t>(x, y, z));
  };
  int64_t batchRank = std::ssize(batch), innerRank = std::ssize(inner);
  Expr lhs = mergeAxes(a.arrange(chain(batch, rows, inner)),
                       batchRank + std::ssize(rows), innerRank);
  Expr rhs = b.arrange(chain(batch, inner, columns));
  Shape shape = join(lhs.getShape().drop_back(),
                     rhs.getShape().take_back(columns.size()));
  rhs = mergeAxes(mergeAxes(rhs, batchRank, innerRank), batchRank + 1,
                  std::ssize(columns));
  // With nothing to sum, a plain product keeps the sign of a zero.
  Expr result =
      inner.empty()
          ? lhs * unsqueeze(squeeze(rhs, batchRank),
                            axisRange(batchRank, batchRank + std::ssize(rows)))
          : createDot(lhs, rhs);
  return {view(result, shape), chain(batch, rows, columns)};
}

Expr build::einsum(StringRef equation, ArrayRef<Expr> operands) {
  std::string text = equation.str();
  std::erase(text, ' ');
  auto [inputText, outputText] = StringRef(text).split("->");
  SmallVector<StringRef> termTexts;
  inputText.split(termTexts, ',');
  if (termTexts.size() != operands.size())
    fail("the equation '", equation, "' does not have ", operands.size(),
         " operands");

  SmallVector<Term> terms;
  std::map<int64_t, Dim> sizes;
  std::map<int64_t, int64_t> uses;
  int64_t ellipsisRank = 0;
  for (auto [termText, operand] : llvm::zip(termTexts, operands)) {
    int64_t unnamed =
        operand.getRank() - llvm::count_if(termText, llvm::isAlpha);
    ellipsisRank = std::max(ellipsisRank, unnamed);
    terms.push_back({operand, parseLabels(termText, unnamed)});
    expectSameType(operands.front(), operand);
    expectRank(operand, std::ssize(terms.back().labels),
               "the operand for '" + termText + "'");
    for (auto [label, size] :
         llvm::zip(terms.back().labels, operand.getShape())) {
      Dim &common = sizes.try_emplace(label, 1).first->second;
      common = broadcastShapes(operand.getBuilder(), common, size).front();
      ++uses[label];
    }
  }

  Labels output = parseLabels(outputText, ellipsisRank);
  if (!StringRef(text).contains("->"))
    for (auto [label, count] : uses)
      if (label < 0 || count == 1)
        output.push_back(label);
  for (int64_t label : output)
    if (!sizes.contains(label) || llvm::count(output, label) > 1)
      fail("the result of '", equation, "' has a new or repeated letter");

  std::map<int64_t, size_t> lastUses;
  for (auto [i, term] : llvm::enumerate(terms)) {
    normalize(term, sizes);
    for (int64_t label : term.labels)
      lastUses[label] = i;
  }
  Term result = terms.front();
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = output;
    for (auto [label, last] : lastUses)
      if (last > i)
        needed.push_back(label);
    result = contract(result, terms[i], needed);
  }
  result.keepOnly(output);
  return result.arrange(output);
}
