//===- ControlFlow.cpp - Branches and loops -------------------------------===//

#include "kiln/Builder/ControlFlow.h"

#include "Nested.h"
#include "kiln/Builder/Ops.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace kiln;
using namespace kiln::build;
using Types = SmallVector<mlir::Type>;

static Expr toCondition(Expr x) {
  if (x.getDType() != DType::Bool)
    fail("a condition must have type bool, but has ", x.getDType());
  return toScalar(x, "a condition");
}

static SmallVector<Value> getValues(ArrayRef<Expr> tensors) {
  return llvm::to_vector_of<Value>(tensors);
}

static Exprs getResults(Builder &builder, Operation *op) {
  return llvm::map_to_vector(
      op->getResults(), [&](Value result) { return Expr(builder, result); });
}

void build::expectAlike(ArrayRef<Expr> first, ArrayRef<Expr> second,
                        const Twine &what) {
  if (first.size() != second.size())
    fail(what, " must be as many, but are ", first.size(), " and ",
         second.size());
  for (auto [a, b] : llvm::zip(first, second))
    if (a.getDType() != b.getDType() || a.getRank() != b.getRank())
      fail(what, " must agree in element type and rank, but are ", a.getDType(),
           a.getShape(), " and ", b.getDType(), b.getShape());
}

namespace {
/// The symbols that an op defines.
class Binds {
public:
  explicit Binds(Builder &builder) : context(builder.getEntry().getContext()) {}

  Dim add() {
    Dim size = createDataSymbol(context);
    names.push_back(*size.asSymbol());
    return size;
  }

  bool has(Dim size) const {
    return size.asSymbol() && llvm::is_contained(names, *size.asSymbol());
  }
  bool occurIn(Dim size) const {
    SmallVector<StringRef> used;
    size.collectSymbols(used);
    return std::ranges::find_first_of(used, names) != used.end();
  }

  /// Views `value` as `type`, whose other sizes it is known to have.
  Expr fit(Expr value, mlir::Type type) const {
    Shape shape(cast<TensorType>(type).getShape());
    for (auto [size, own] : llvm::zip(shape, value.getShape()))
      if (has(size))
        size = own;
    return view(value, shape);
  }

  mlir::ArrayAttr getAttr() const {
    return mlir::Builder(context).getStrArrayAttr(names);
  }

private:
  MLIRContext *context;
  SmallVector<StringRef> names;
};
} // namespace

//===----------------------------------------------------------------------===//
// Branches
//===----------------------------------------------------------------------===//

namespace {
struct Arm {
  Arm(Builder &builder, function_ref<void()> build)
      : region(builder, {}), failure(region.extendOrFail(build)) {}

  /// Whether `size`, from this arm, can stand for `otherSize` from `other`.
  bool canStandFor(Dim size, const Arm &other, Dim otherSize) const {
    return !region.isLocal(size) &&
           other.region.getFacts().isEqual(size, otherSize);
  }

  Nested region;
  Exprs results;
  std::optional<BuildError> failure;
};
} // namespace

/// Gives an arm that fails some results to match those of `other`.
static void imitate(Arm &arm, const Arm &other) {
  arm.region.extend([&] {
    for (Expr model : other.results) {
      Shape shape = llvm::map_to_vector<4>(model.getShape(), [&](Dim size) {
        return other.region.isLocal(size) ? 0 : size;
      });
      arm.results.push_back(
          model.getBuilder().splat(shape, model.getDType(), 0));
    }
  });
}

Exprs build::branch(Expr condition, function_ref<Exprs()> onTrue,
                    function_ref<Exprs()> onFalse) {
  std::array<Exprs, 2> results;
  return branchInTwoSteps(
      condition,
      [&](bool isTrue) { results[isTrue] = isTrue ? onTrue() : onFalse(); },
      [&](bool isTrue) { return results[isTrue]; });
}

Exprs build::branchInTwoSteps(Expr condition, function_ref<void(bool)> build,
                              function_ref<Exprs(bool)> finish) {
  Builder &builder = condition.getBuilder();
  condition = toCondition(condition);
  Arm first(builder, [&] { build(true); });
  Arm second(builder, [&] { build(false); });
  for (Arm *arm : {&first, &second})
    if (!arm->failure)
      arm->region.extend([&] { arm->results = finish(arm == &first); });
  if (first.failure && second.failure)
    throw BuildError(*first.failure);
  if (first.failure)
    imitate(first, second);
  if (second.failure)
    imitate(second, first);
  expectAlike(first.results, second.results, "the results of the two branches");

  Binds binds(builder);
  Types types;
  for (auto [a, b] : llvm::zip(first.results, second.results)) {
    Shape shape;
    for (auto [x, y] : llvm::zip(a.getShape(), b.getShape()))
      shape.push_back(first.canStandFor(x, second, y)   ? x
                      : second.canStandFor(y, first, x) ? y
                                                        : binds.add());
    types.push_back(getTensorType(a).withShape(shape));
  }
  for (Arm *arm : {&first, &second})
    arm->region.extend([&] {
      for (auto [result, type] : llvm::zip(arm->results, types))
        result = binds.fit(result, type);
    });
  auto op = builder.insert<IfOp>(types, condition.getValue(), binds.getAttr());
  first.region.finish(first.results, op.getThenRegion());
  second.region.finish(second.results, op.getElseRegion());
  return getResults(builder, op);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

namespace {
/// Builds a loop's body, again and again until the sizes that it takes for
/// fixed come back unchanged.
class LoopBody {
public:
  LoopBody(Builder &builder, ArrayRef<Expr> inits, const Types &rowTypes,
           bool mayFail, function_ref<Trip(ArrayRef<Expr> arguments)> body);

  /// The types of the last carried values.
  Types bindResults();
  /// The type of `length` of the trip's `row`.
  TensorType getStackType(Dim length, Expr row) const;
  void finish(mlir::Region &target);

  Binds binds;
  Trip trip;

private:
  bool widenTypes();

  Types carriedTypes;
  std::optional<Nested> region;
};
} // namespace

LoopBody::LoopBody(Builder &builder, ArrayRef<Expr> inits,
                   const Types &rowTypes, bool mayFail,
                   function_ref<Trip(ArrayRef<Expr>)> body)
    : binds(builder) {
  for (Expr init : inits)
    carriedTypes.push_back(getTensorType(init));
  do {
    Types types = carriedTypes;
    types.append(rowTypes);
    region.emplace(builder, types);
    Exprs arguments = region->getArguments();
    auto build = [&] {
      trip = body(arguments);
      if (trip.condition)
        trip.condition = toCondition(trip.condition);
    };
    if (!mayFail)
      region->extend(build);
    else if (region->extendOrFail(build))
      region->extend([&] {
        trip = {Exprs(ArrayRef(arguments).take_front(inits.size())),
                {},
                builder.splat({}, DType::Bool, 0)};
      });
    expectAlike(inits, trip.carried, "the values before and after a trip");
  } while (widenTypes());

  region->extend([&] {
    for (auto [next, type] : llvm::zip(trip.carried, carriedTypes))
      next = binds.fit(next, type);
    for (Expr &row : trip.rows)
      row = simplifyShape(row);
  });
}

/// Gives a symbol to each carried size that the trip may change.
bool LoopBody::widenTypes() {
  bool changed = false;
  for (auto [type, next] : llvm::zip(carriedTypes, trip.carried)) {
    Shape shape(cast<TensorType>(type).getShape());
    for (auto [size, nextSize] : llvm::zip(shape, next.getShape()))
      if (!binds.has(size) && !region->getFacts().isEqual(size, nextSize)) {
        size = binds.add();
        changed = true;
      }
    type = cast<TensorType>(type).withShape(shape);
  }
  return changed;
}

Types LoopBody::bindResults() {
  return llvm::map_to_vector(carriedTypes, [&](mlir::Type type) -> mlir::Type {
    Shape shape(cast<TensorType>(type).getShape());
    for (Dim &size : shape)
      if (binds.has(size))
        size = binds.add();
    return cast<TensorType>(type).withShape(shape);
  });
}

TensorType LoopBody::getStackType(Dim length, Expr row) const {
  Shape shape = {length};
  for (Dim size : row.getShape()) {
    if (region->isLocal(size) || binds.occurIn(size))
      fail("the rows that a loop stacks must have one shape, but ",
           row.getShape(), " may change from trip to trip");
    shape.push_back(size);
  }
  checkShape(shape);
  return getTensorType(row).withShape(shape);
}

void LoopBody::finish(mlir::Region &target) {
  Exprs yielded;
  if (isa<WhileOp>(target.getParentOp()))
    yielded.push_back(trip.condition);
  yielded.append(trip.carried);
  yielded.append(trip.rows);
  region->finish(yielded, target);
}

Exprs build::repeatWhile(Expr condition, ArrayRef<Expr> inits,
                         function_ref<Trip(ArrayRef<Expr>)> body) {
  Builder &builder = condition.getBuilder();
  condition = toCondition(condition);
  LoopBody loop(builder, inits, {}, /*mayFail=*/true, body);
  Types types = loop.bindResults();
  auto op = builder.insert<WhileOp>(types, condition.getValue(),
                                    getValues(inits), loop.binds.getAttr());
  loop.finish(op.getRegion());
  return getResults(builder, op);
}

Exprs build::scan(Builder &builder, Dim length, ArrayRef<Expr> inits,
                  ArrayRef<Expr> inputs,
                  function_ref<Trip(ArrayRef<Expr>, ArrayRef<Expr>)> body,
                  ScanOptions options) {
  requireSize(builder, length, "the number of trips");
  SmallVector<Value> stacks;
  Types rowTypes;
  for (Expr input : inputs) {
    expectRankAtLeast(input, 1, "a scanned input");
    Shape shape(input.getShape());
    shape.front() = length;
    stacks.push_back(conform(input, shape, "a scanned input"));
    rowTypes.push_back(
        getTensorType(input).withShape(input.getShape().drop_front()));
  }
  LoopBody loop(builder, inits, rowTypes, /*mayFail=*/!options.hasRows,
                [&](ArrayRef<Expr> arguments) {
                  return body(arguments.take_front(inits.size()),
                              arguments.drop_front(inits.size()));
                });
  Types types = loop.bindResults();
  for (Expr row : loop.trip.rows)
    types.push_back(loop.getStackType(length, row));
  auto op = builder.insert<ScanOp>(types, length, getValues(inits), stacks,
                                   options.reverse, loop.binds.getAttr());
  loop.finish(op.getRegion());
  return getResults(builder, op);
}

void build::undoWrites(Builder &builder, Operation *loop) {
  loop->walk([&](WriteOp write) {
    OpBuilder before(loop);
    Value old = ReadOp::create(before, loop->getLoc(),
                               write.getValue().getType(), write.getVariable());
    builder.insert<WriteOp>(write.getVariable(), old);
  });
}

//===----------------------------------------------------------------------===//
// Custom gradients
//===----------------------------------------------------------------------===//

Exprs build::withGradients(ArrayRef<Expr> values, ArrayRef<Expr> inputs,
                           function_ref<Exprs(ArrayRef<Expr>)> backward) {
  Builder &builder = values.front().getBuilder();
  Types types;
  for (Expr value : values)
    types.push_back(getTensorType(value));
  Nested region(builder, types);
  Exprs gradients;
  region.extend([&] {
    gradients = backward(region.getArguments());
    if (gradients.size() != inputs.size())
      fail("the backward function gave ", gradients.size(), " gradients for ",
           inputs.size(), " tensors");
    for (auto [gradient, input] : llvm::zip(gradients, inputs)) {
      expectSameType(input, gradient);
      gradient = conform(gradient, input.getShape(), "a gradient");
    }
  });
  auto op = builder.insert<CustomGradientOp>(types, getValues(values),
                                             getValues(inputs));
  region.finish(gradients, op.getRegion());
  return getResults(builder, op);
}

Expr build::withGradient(Expr value, ArrayRef<Expr> inputs,
                         function_ref<Exprs(Expr)> backward) {
  return withGradients(value, inputs, [&](ArrayRef<Expr> seeds) {
    return backward(seeds.front());
  })[0];
}
