//===- RandomOps.cpp - Ops that draw random numbers -----------------------===//
//
// A stateless op, and one with a seed, gives TensorFlow's numbers, unless its
// distribution has parameters. Any other takes a key from the model's
// generator.
//
//===----------------------------------------------------------------------===//

#include "Node.h"
#include "Philox.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Distributions.h"
#include "kiln/Builder/Random.h"
#include "kiln/Builder/Variables.h"

#include <cmath>

namespace kiln::tf {

static constexpr int64_t kPhilox = 1, kAutomatic = 3;

static bool isStateless(Node &node) {
  return node.getOp().starts_with("Stateless");
}

static bool isSeeded(Node &node) {
  return isStateless(node) || node.getInt("seed") != 0 ||
         node.getInt("seed2") != 0;
}

static void expectPhilox(Node &node, int64_t index) {
  int64_t algorithm = node.getNumber(index, "the algorithm");
  if (algorithm != kPhilox && algorithm != kAutomatic)
    fail("only the Philox generator is supported; pass alg='philox'");
}

static Expr getWord(Expr vector, int64_t index, StringRef what) {
  expectRank(vector, 1, what);
  vector.getBuilder().requireAtMost(
      index + 1, vector.getDim(0),
      Message(what, " is too short, with shape ", vector.getShape()));
  return convert(view(take(vector, 0, index, 1), {}), DType::U64);
}

static Expr pack(ArrayRef<Expr> words) {
  return concat(llvm::map_to_vector(words, flatten), 0);
}

/// The stream of an op that takes a key, a counter and an algorithm.
static Philox getKeyedStream(Node &node) {
  expectPhilox(node, 3);
  Expr key = node.input(1), counter = node.input(2);
  return {getWord(key, 0, "the key"), getWord(counter, 0, "the counter"),
          getWord(counter, 1, "the counter")};
}

/// The stream of a stateful op, which moves on by `blocks` with each call.
static Philox getStatefulStream(Node &node, Dim blocks) {
  Builder &builder = node.getBuilder();
  Expr zero = builder.splat({}, DType::U64, 0);
  if (!isSeeded(node))
    return {drawKey(builder), zero, zero};
  int64_t seed = node.getInt("seed"), seed2 = node.getInt("seed2");
  Expr key = zero + seed;
  auto source = cast<mlir::NameLoc>(key.getValue().getLoc());
  VariableOp position = declareInternal(
      builder.getModule(),
      (kCounterVariable + "." + source.getName().getValue()).str(), {},
      Tensor(DType::I64, {}));
  Expr start = read(builder, position);
  write(position, start + blocks);
  return {key, convert(start, DType::U64), zero + seed2};
}

/// The stream of any op that fills a shape with `count` numbers.
static Philox getStream(Node &node, Dim count) {
  if (!isStateless(node))
    return getStatefulStream(node, 256 * count);
  return node.getOp().ends_with("V2") ? getKeyedStream(node)
                                      : Philox::fromSeed(node.input(1));
}

TF_IMPORTER(StatelessRandomGetAlg) {
  return node.getBuilder().splat({}, DType::I32, kPhilox);
}

TF_IMPORTER(StatelessRandomGetKeyCounter) {
  Philox stream = Philox::fromSeed(node.input(0));
  node.setOutput(1, pack({stream.low, stream.high}));
  node.setOutput(2, node.getBuilder().splat({}, DType::I32, kPhilox));
  return pack(stream.key);
}

/// The state of a `tf.random.Generator` is its counter and then its key.
TF_IMPORTER(RngReadAndSkip) {
  expectPhilox(node, 1);
  Expr state = conform(node.readVariable(0), Dim(3), "the generator's state");
  auto word = [&](int64_t index) { return getWord(state, index, "the state"); };
  Philox next = Philox{word(2), word(0), word(1)}.skip(
      convert(node.getScalar(2), DType::U64) * 256);
  node.writeVariable(
      0, convert(pack({next.low, next.high, next.key}), state.getDType()));
  return state;
}

//===----------------------------------------------------------------------===//
// Filling a shape
//===----------------------------------------------------------------------===//

static Expr drawFloats(Node &node, Expr (Philox::*exact)(Dim, DType) const,
                       Expr (*fast)(Expr, ArrayRef<Dim>, DType)) {
  Shape shape = toSizes(node.input(0), "the shape");
  DType type = node.getType("dtype");
  if (!isFloat(type))
    fail("the result must be a float, but has type ", type);
  if (!isSeeded(node))
    return fast(drawKey(node.getBuilder()), shape, type);
  Dim count = product(shape);
  return view((getStream(node, count).*exact)(count, type), shape);
}

TF_IMPORTER(RandomUniform) {
  return drawFloats(node, &Philox::drawUniform, randomUniform);
}

TF_IMPORTER(RandomStandardNormal) {
  return drawFloats(node, &Philox::drawNormal, randomNormal);
}

TF_IMPORTER(TruncatedNormal) {
  return drawFloats(node, &Philox::drawTruncatedNormal, randomTruncatedNormal);
}

static Expr drawBits(Node &node, DType type) {
  if (!isInteger(type))
    fail("the result must be an integer, but has type ", type);
  Shape shape = toSizes(node.input(0), "the shape");
  Dim count = product(shape);
  return view(getStream(node, count).drawBits(count, getByteSize(type) == 8),
              shape);
}

TF_IMPORTER(StatelessRandomUniformFullInt) {
  DType type = node.getType("dtype");
  return convert(drawBits(node, type), type);
}

TF_IMPORTER(RandomUniformInt) {
  Expr low = node.getScalar(node.getNumInputs() - 2);
  Expr high = node.getScalar(node.getNumInputs() - 1);
  Expr bits = drawBits(node, low.getDType());
  Expr isEmpty = equal(node.getBuilder().size(product(bits.getShape())), 0);
  node.getBuilder().check(isEmpty | (low < high),
                          Message("minval must be less than maxval"));
  Expr start = convert(low, DType::U64);
  Expr range = convert(high, DType::U64) - start;
  return convert(start + apply<RemOp>(bits, range), low.getDType());
}

//===----------------------------------------------------------------------===//
// Choosing
//===----------------------------------------------------------------------===//

TF_IMPORTER(Multinomial) {
  Expr logits = node.input(0);
  Dim rows = logits.getDim(0);
  Dim samples = toSize(node.getScalar(1), "num_samples");
  Philox stream =
      isStateless(node)
          ? Philox::fromSeed(node.input(2))
          : getStatefulStream(node, rows * ceilDiv(samples, 4) * 4 * 2 * 256);
  Expr points =
      view(stream.drawUniform(rows * samples, DType::F64), {rows, samples});
  return convert(pickClasses(logits, points), node.getType("output_dtype"));
}

TF_IMPORTER(RandomShuffle) {
  Builder &builder = node.getBuilder();
  Expr x = node.input(0);
  if (x.getRank() == 0)
    return x;
  Dim size = x.getDim(0);
  if (!isSeeded(node)) {
    Expr keys = randomBits(drawKey(builder), size);
    return lookUp(x, builder.create<ArgSortOp>(keys.getValue(), false), 0);
  }
  // Fisher and Yates swap each place with one that is not before it.
  Philox stream = isStateless(node)
                      ? getKeyedStream(node)
                      : getStatefulStream(node, maximum(size - 1, 0));
  Expr places = iota(builder, size);
  Expr others = convert(stream.drawBits(size, false), DType::I64);
  others = places + apply<RemOp>(others, size - places);
  Exprs results =
      scan(builder, size, places, {places, others},
           [&](ArrayRef<Expr> order, ArrayRef<Expr> swap) {
             Expr chosen = lookUp(order[0], swap[1], 0);
             Expr moved = lookUp(order[0], swap[0], 0);
             return Trip{{scatterAt(order[0], swap[1], moved, 0)}, {chosen}};
           });
  return lookUp(x, results.back(), 0);
}

//===----------------------------------------------------------------------===//
// Distributions with parameters
//===----------------------------------------------------------------------===//

/// Draws from `distribution`, whose parameters are the last `count` inputs.
static Expr drawWith(Node &node, int64_t count,
                     function_ref<Expr(Expr, ArrayRef<Expr>)> distribution) {
  Shape shape = toSizes(node.input(0), "the shape");
  int64_t first = node.getNumInputs() - count;
  SmallVector<Expr> parameters = node.getInputs(first);
  DType type =
      node.has("dtype") ? node.getType("dtype") : parameters.front().getDType();
  // A stateful op has a sample of each of its parameters, or a row.
  if (!isStateless(node) && count == 1)
    llvm::append_range(shape, parameters.front().getShape());
  for (Expr &x : parameters) {
    if (!isStateless(node) && count > 1 && x.getRank() == 1)
      x = alongAxis(x, 0, std::ssize(shape));
    x = broadcastTo(convert(x, DType::F64), shape);
  }
  Philox stream = !isStateless(node) ? getStatefulStream(node, 1)
                  : first == 2       ? Philox::fromSeed(node.input(1))
                                     : getKeyedStream(node);
  return convert(distribution(view(stream.drawBits(1, true), {}), parameters),
                 type);
}

TF_IMPORTER(RandomGamma) {
  return drawWith(node, 1, [](Expr key, ArrayRef<Expr> alpha) {
    return randomGamma(key, alpha[0]);
  });
}

TF_IMPORTER(RandomPoissonV2) {
  return drawWith(node, 1, [](Expr key, ArrayRef<Expr> rate) {
    return randomPoisson(key, rate[0]);
  });
}

TF_IMPORTER(StatelessRandomBinomial) {
  return drawWith(node, 2, [](Expr key, ArrayRef<Expr> parameters) {
    return randomBinomial(key, parameters[0], parameters[1]);
  });
}

TF_IMPORTER(ParameterizedTruncatedNormal) {
  return drawWith(node, 4, [](Expr key, ArrayRef<Expr> parameters) {
    Expr mean = parameters[0], deviation = parameters[1];
    Expr low = (parameters[2] - mean) / deviation;
    Expr high = (parameters[3] - mean) / deviation;
    return randomNormalBetween(key, low, high) * deviation + mean;
  });
}

} // namespace kiln::tf
