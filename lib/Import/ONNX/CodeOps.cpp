//===- CodeOps.cpp - Packed codes and counts of n-grams -------------------===//

#include "OpTable.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/DataSizes.h"

#include <bit>

using namespace kiln;
using namespace kiln::onnx;

static Expr makeVector(Builder &builder, ArrayRef<int64_t> values) {
  return builder.constant(
      Tensor::fromValues<int64_t>(DType::I64, std::ssize(values), values));
}

//===----------------------------------------------------------------------===//
// Pack and Unpack
//===----------------------------------------------------------------------===//

namespace {
/// Codes are the digits of a group, and a group is a field of `width` bits.
struct Packing {
  explicit Packing(Node &node);

  Dim countGroups(Dim codes) const {
    return ceilDiv(codes, std::ssize(powers));
  }

  int64_t radix, width;
  /// The value of each digit of a group.
  SmallVector<int64_t> powers;
};
} // namespace

Packing::Packing(Node &node) {
  bool hasBits = node.has("bits");
  if (hasBits && (node.has("radix") || node.has("group_size")))
    fail("bits cannot be combined with radix or group_size");
  int64_t bits = node.getInt("bits", 1);
  if (bits < 1 || bits > 8)
    fail("bits must be from 1 to 8, but is ", bits);
  radix = hasBits ? int64_t(1) << bits : node.getInt("radix");
  int64_t digits = hasBits ? 1 : node.getInt("group_size"), limit = 1;
  if (radix < 2 || radix > 256 || digits < 1)
    fail("radix must be from 2 to 256, and group_size positive");
  while (std::ssize(powers) < digits) {
    if (limit > INT64_MAX / radix)
      fail("a group of ", digits, " codes of radix ", radix,
           " does not fit in int64");
    powers.push_back(limit);
    limit *= radix;
  }
  width = std::bit_width(uint64_t(limit - 1));
}

/// Reads the last axis of `x` as a stream of fields of `from` bits, and cuts it
/// into `count` fields of `to` bits, as u64.
static Expr recut(Expr x, int64_t from, int64_t to, Dim count) {
  Builder &builder = x.getBuilder();
  Expr start = iota(builder, count) * to, result;
  for (int64_t i : llvm::seq((to + from - 2) / from + 1)) {
    Expr source = start / from + i, shift = source * from - start;
    Expr field = convert(lookUp(x, source, -1), DType::U64);
    Expr distance = convert(apply<AbsOp>(shift), DType::U64);
    field = where(shift < 0, apply<ShrOp>(field, distance),
                  apply<ShlOp>(field, distance));
    field = where(source < x.getDim(-1), field, 0);
    result = result ? result | field : field;
  }
  return result & int64_t((uint64_t(1) << to) - 1);
}

static int64_t getWordWidth(DType type) {
  if (type != DType::U8 && type != DType::U32)
    fail("packed words must be uint8 or uint32, but are ", type);
  return 8 * getByteSize(type);
}

Binding onnx::importPack(Node &node) {
  Packing packing(node);
  DType type = toDType(node.getInt("output_type", 2), "the result");
  int64_t axis = node.getInt("axis", -1), word = getWordWidth(type);
  Expr codes = convert(moveAxis(node.input(0), axis, -1), DType::I64);
  Dim groups = packing.countGroups(codes.getDim(-1));
  Dim digits = std::ssize(packing.powers);
  Expr place = view(iota(node.getBuilder(), groups * digits), {groups, digits});
  Expr terms = where(place < codes.getDim(-1), lookUp(codes, place, -1), 0);
  terms = terms * makeVector(node.getBuilder(), packing.powers);
  Expr words = recut(reduce(Combiner::Add, terms, -1, false), packing.width,
                     word, ceilDiv(groups * packing.width, word));
  return moveAxis(convert(words, type), -1, axis);
}

Binding onnx::importUnpack(Node &node) {
  Builder &builder = node.getBuilder();
  Packing packing(node);
  int64_t axis = node.getInt("axis", -1);
  Expr words = moveAxis(node.input(0), axis, -1);
  int64_t word = getWordWidth(words.getDType());
  Dim count = toSize(node.getScalar(1), "count");
  Dim groups = packing.countGroups(count);
  Dim needed = ceilDiv(groups * packing.width, word);
  builder.requireEqual(words.getDim(-1), needed,
                       Message(count, " codes take ", needed,
                               " words, but there are ", words.getDim(-1)));
  Expr codes = recut(words, word, packing.width, groups);
  if (packing.powers.size() > 1) {
    codes = unsqueeze(convert(codes, DType::I64), -1) /
            makeVector(builder, packing.powers);
    codes =
        mergeAxes(apply<RemOp>(codes, packing.radix), words.getRank() - 1, 2);
  }
  return moveAxis(convert(take(codes, -1, 0, count), DType::U8), -1, axis);
}

//===----------------------------------------------------------------------===//
// TfIdfVectorizer
//===----------------------------------------------------------------------===//

/// What `table`, which is not empty, has for each of `x`, or -1.
static Expr findKeys(const std::map<int64_t, int64_t> &table, Expr x) {
  Builder &builder = x.getBuilder();
  Expr keys =
      makeVector(builder, llvm::to_vector(llvm::make_first_range(table)));
  Expr values =
      makeVector(builder, llvm::to_vector(llvm::make_second_range(table)));
  Expr place = view(searchSorted(keys, flatten(x), false), x.getShape());
  return where(equal(lookUp(keys, place, 0), x), lookUp(values, place, 0), -1);
}

namespace {
/// The pool as a trie, in which tokens and nodes are numbered from 0.
struct Trie {
  explicit Trie(Node &node);

  /// What `edges` has for going on from a node. The root is node 0.
  template <typename T>
  T getEdge(T parent, T token) const {
    return parent * std::ssize(tokens) + token;
  }

  std::map<int64_t, int64_t> tokens, edges;
  /// The output column of each node's n-gram, or -1.
  SmallVector<int64_t> columns = {-1};
  int64_t depth = 0, numColumns = 0;
};
} // namespace

Trie::Trie(Node &node) {
  Axes pool = node.getInts("pool_int64s"),
       starts = node.getInts("ngram_counts");
  Axes targets = node.getInts("ngram_indexes");
  starts.push_back(std::ssize(pool));
  if (targets.empty() || *llvm::min_element(targets) < 0 ||
      *llvm::max_element(targets) >= INT32_MAX || starts.front() < 0 ||
      !llvm::is_sorted(starts))
    fail("ngram_counts or ngram_indexes does not fit the pool");
  numColumns = *llvm::max_element(targets) + 1;
  for (int64_t token : pool)
    tokens.try_emplace(token, tokens.size());

  ArrayRef<int64_t> rest = targets;
  for (int64_t n : axisRange(1, std::ssize(starts))) {
    for (int64_t at = starts[n - 1]; at < starts[n]; at += n) {
      if (rest.empty() || at + n > starts[n])
        fail("ngram_counts or ngram_indexes does not fit the pool");
      int64_t column = rest.consume_front(), place = 0;
      if (n < node.getInt("min_gram_length") ||
          n > node.getInt("max_gram_length"))
        continue;
      for (int64_t token : ArrayRef(pool).slice(at, n)) {
        auto [edge, isNew] =
            edges.try_emplace(getEdge(place, tokens[token]), columns.size());
        if (isNew)
          columns.push_back(-1);
        place = edge->second;
      }
      columns[place] = column;
      depth = n;
    }
  }
}

/// How often each row of `x` has each n-gram.
static Expr countGrams(Expr x, const Trie &trie, int64_t maxSkip) {
  Builder &builder = x.getBuilder();
  Expr counts = builder.splat({x.getDim(0), trie.numColumns}, DType::F32, 0);
  if (trie.depth == 0)
    return counts;
  Expr tokens = findKeys(trie.tokens, x);
  Expr columns = makeVector(builder, trie.columns);
  Dim length = x.getDim(1);
  // The node for the n-gram with each skip from each start, or -1.
  Expr nodes = builder.splat({x.getDim(0), 1, length}, DType::I64, 0);
  for (int64_t n : llvm::seq(trie.depth)) {
    Dim skips = n == 0 ? 1 : minimum(maxSkip, length) + 1;
    Expr place = (iota(builder, skips, 0, 2) + 1) * n + iota(builder, length);
    Expr token = lookUp(tokens, place, 1);
    Expr goesOn = (place < length) & (token >= 0) & (nodes >= 0);
    nodes = where(goesOn, findKeys(trie.edges, trie.getEdge(nodes, token)), -1);
    // -1 looks up the root, whose column of -1 the scatter drops.
    counts = scatterAt(counts, lookUp(columns, nodes, 0),
                       builder.splat(nodes.getShape(), DType::F32, 1), 1,
                       Combiner::Add, 1);
  }
  return counts;
}

Binding onnx::importTfIdfVectorizer(Node &node) {
  Expr x = node.input(0);
  if (!isInteger(x.getDType()) || x.getRank() > 2)
    fail("the input must be a vector or matrix of integers, but is ",
         x.getDType(), x.getShape());
  int64_t maxSkip = node.getInt("max_skip_count");
  if (maxSkip < 0)
    fail("max_skip_count must not be negative, but is ", maxSkip);
  Trie trie(node);
  Expr rows = x.getRank() == 2 ? x : unsqueeze(flatten(x), 0);
  Expr result = countGrams(convert(rows, DType::I64), trie, maxSkip);

  auto [isCounted, isWeighted] = node.getChoice<std::pair<bool, bool>>(
      "mode",
      {{"TF", {true, false}}, {"IDF", {false, true}}, {"TFIDF", {true, true}}});
  if (!isCounted)
    result = apply<MinOp>(result, 1);
  if (SmallVector<float> weights = node.getFloats("weights");
      isWeighted && !weights.empty()) {
    if (std::ssize(weights) < trie.numColumns)
      fail("there are ", weights.size(), " weights for ", trie.numColumns,
           " outputs");
    weights.truncate(trie.numColumns);
    result = result * node.getBuilder().constant(Tensor::fromValues<float>(
                          DType::F32, trie.numColumns, weights));
  }
  return x.getRank() == 2 ? result : squeeze(result, 0);
}
