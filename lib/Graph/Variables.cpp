//===- Variables.cpp - Variables and random numbers -----------------------===//

#include "Record.h"

#include "Kiln/IR/Constants.h"
#include "kiln/Builder/Random.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/Coerce.h"

#include "llvm/Support/xxhash.h"

namespace kiln::graph {

using namespace detail;

void detail::expectStateMayChange(const GraphState &graph, StringRef user) {
  for (const Body *body = graph.current; body->owner;
       body = body->owner->parent)
    if (body->owner->role == Role::CustomGradient)
      refuse(user, ": a custom gradient cannot assign variables or draw random "
                   "numbers");
}

//===----------------------------------------------------------------------===//
// Random numbers
//===----------------------------------------------------------------------===//

using Distribution = Expr (*)(Expr key, ArrayRef<Size> shape, ElementType type);

static Tensor draw(GraphState &graph, const char *name, const Shape &shape,
                   DType type, Distribution distribution) {
  expectStateMayChange(graph, name);
  return recordOne(
      graph, {name, {}, shape},
      [distribution, element = toElementType(type)](const Site &site) {
        for (Size size : site.sizes)
          requireSize(site.builder, size, "a size");
        return distribution(drawKey(site.builder), site.sizes, element);
      });
}

Tensor Graph::uniform(const Shape &shape, DType type) const {
  return draw(unwrap(*this), "uniform", shape, type, build::randomUniform);
}

Tensor Graph::normal(const Shape &shape, DType type) const {
  return draw(unwrap(*this), "normal", shape, type, build::randomNormal);
}

Tensor Graph::truncatedNormal(const Shape &shape, DType type) const {
  return draw(unwrap(*this), "truncatedNormal", shape, type,
              build::randomTruncatedNormal);
}

Tensor dropout(const Tensor &x, double rate) {
  if (!(rate >= 0 && rate <= 1))
    refuse("dropout: the rate must be from 0 to 1");
  expectStateMayChange(getGraph(x), "dropout");
  return recordOne({"dropout", {x}}, [rate](const Site &site) {
    expectFloat(site[0], "the input");
    Expr ratio = site.builder.splat({}, ElementType::F64, rate);
    return build::dropout(drawKey(site.builder), site[0], ratio).result;
  });
}

//===----------------------------------------------------------------------===//
// Making variables
//===----------------------------------------------------------------------===//

static Distribution getDistribution(Initializer::Kind kind) {
  switch (kind) {
  case Initializer::Kind::Uniform:
    return build::randomUniform;
  case Initializer::Kind::Normal:
    return build::randomNormal;
  case Initializer::Kind::TruncatedNormal:
    return build::randomTruncatedNormal;
  default:
    build::fail("there is no initializer number ", int(kind));
  }
}

static HostTensor initialize(GraphState &graph, StringRef name,
                             ElementType type, ArrayRef<Size> shape,
                             const Initializer &initial) {
  mlir::OwningOpRef scratch =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&graph.context));
  build::Builder builder(*scratch, "initialize");
  auto getWord = [&](uint64_t word) {
    return builder.constant(
        HostTensor::fromValues<uint64_t>(ElementType::U64, {}, word));
  };
  try {
    Expr value = builder.splat(shape, makeScalar(name, initial.offset, type));
    if (initial.kind != Initializer::Kind::Constant) {
      Expr key = deriveKey(deriveKey(getWord(graph.seed), 0),
                           getWord(llvm::xxh3_64bits(name)));
      Expr samples = getDistribution(initial.kind)(key, shape, type);
      value = value + samples * initial.scale;
    }
    builder.addOutput("value", value);
  } catch (const build::BuildError &error) {
    refuse("variable ", quote(name), ": ", error.what());
  }
  return take(interpret(builder.finish(), {})).front();
}

static Variable getVariable(GraphState &graph, StringRef shortName,
                            ElementType type, ArrayRef<int64_t> shape,
                            function_ref<HostTensor(StringRef)> getInitial) {
  std::string name = graph.qualify(shortName);
  if (shortName.empty() || StringRef(name).starts_with("kiln.") ||
      StringRef(name).contains('\0'))
    refuse("a variable cannot be called ", quote(name));
  VariableState *known = graph.findVariable(name);
  if (!known)
    return wrap(graph.addVariable(name, getInitial(name), false));
  const HostTensor &value = known->value;
  if (value.getDType() != type || value.getShape() != shape)
    refuse("variable ", quote(name), " exists as ",
           describeTensor(value.getDType(), value.getShape()),
           ", and cannot be shared as ", describeTensor(type, shape),
           "; give it another name or Scope");
  return wrap(*known);
}

Variable Graph::variable(const std::string &name, const Array &initial) const {
  const HostTensor &value = unwrap(initial).value;
  return getVariable(unwrap(*this), name, value.getDType(), value.getShape(),
                     [&](StringRef) { return value; });
}

Variable Graph::variable(const std::string &name, const Shape &shape,
                         const Initializer &initial, DType type) const {
  GraphState &graph = unwrap(*this);
  ElementType element = toElementType(type);
  Sizes sizes = llvm::map_to_vector<4>(shape, getDraftSize);
  std::optional<SmallVector<int64_t>> numbers = asConstants(sizes);
  if (!numbers)
    refuse("variable ", quote(graph.qualify(name)),
           " needs a fixed shape, not ", sizes);
  return getVariable(graph, name, element, *numbers, [&](StringRef fullName) {
    return initialize(graph, fullName, element, sizes, initial);
  });
}

std::vector<Variable> Graph::variables() const {
  std::vector<Variable> all;
  for (VariableState &variable : unwrap(*this).variables)
    if (!variable.isInternal)
      all.push_back(wrap(variable));
  return all;
}

//===----------------------------------------------------------------------===//
// Using variables
//===----------------------------------------------------------------------===//

Variable detail::wrap(VariableState &variable) {
  return Variable(std::shared_ptr<VariableState>(
      variable.graph->shared_from_this(), &variable));
}

VariableOp Assembly::declare(const VariableState &variable) {
  const HostTensor &value = variable.value;
  if (variable.isInternal)
    return build::declareInternal(module, variable.name,
                                  Sizes(value.getShape()),
                                  HostTensor(value.getDType(), {}));
  return build::declareVariable(module, variable.name,
                                getTensorType(module.getContext(), value));
}

Expr Assembly::read(VariableState &variable) {
  if (Expr value = hoisted.lookup(&variable))
    return value;
  Expr value = build::read(builder, declare(variable));
  // Otherwise equal reads would become one value, whose gradient each of them
  // would count, and gradients would flow back through assignments.
  return hasDerivatives ? build::apply<StopGradientOp>(value) : value;
}

std::string Variable::name() const { return unwrap(*this).name; }

Tensor Variable::read() const {
  VariableState *variable = &unwrap(*this);
  GraphState &graph = *variable->graph;
  if (variable->lastRead && variable->lastRead->node->parent == graph.current)
    return wrap(*variable->lastRead);
  Tensor value = recordOne(
      graph, {"read", {}, {}, Role::Read, {variable}},
      [variable](const Site &site) { return site.assembly.read(*variable); });
  variable->lastRead = &unwrap(value);
  return value;
}

void Variable::assign(const Tensor &value) const {
  VariableState *variable = &unwrap(*this);
  GraphState &graph = *variable->graph;
  if (!graph.current->owner)
    refuse("no call would run an assignment to ", quote(variable->name),
           " here; make it inside Graph::step, or use setValue");
  expectStateMayChange(graph, "assign");
  record(graph, {"assign", {value}, {}, Role::Assign, {variable}},
         [variable](const Site &site) {
           build::write(site.assembly.declare(*variable), site[0]);
           return Exprs();
         });
}

Array Variable::value() const { return wrap(unwrap(*this).get()); }

void Variable::setValue(const Array &value) const {
  VariableState &variable = unwrap(*this);
  std::string subject = "the new value of " + quote(variable.name);
  Expected<HostTensor> given =
      coerce(unwrap(value).value, variable.value.getDType());
  if (!given)
    return raiseIf(withSubject(subject, given.takeError()));
  if (given->getShape() != variable.value.getShape())
    refuse(subject, " must have shape ", variable.value.getShape(),
           ", but has ", given->getShape());
  variable.set(std::move(*given));
}

void detail::storeVariables(GraphState &graph, mlir::ModuleOp module) {
  MLIRContext *context = module.getContext();
  build::setSeed(module, static_cast<int64_t>(graph.seed));
  VariableValues initial = getInitialValues(module);
  for (VariableOp op : module.getOps<VariableOp>()) {
    VariableState *variable = graph.findVariable(op.getName());
    if (!variable) {
      graph.addVariable(op.getName(), initial.at(op.getName()),
                        /*isInternal=*/true);
      continue;
    }
    const HostTensor &value = variable->get();
    if (variable->isInternal && value.isSplat()) {
      ArrayRef<char> first =
          value.getBytes().take_front(getByteSize(value.getDType()));
      op.setFillAttr(toAttribute(
          context, HostTensor::fromBytes(value.getDType(), {}, first)));
    } else {
      op.removeFillAttr();
      getWeights(context).set(op.getName(), value);
    }
  }
}

} // namespace kiln::graph
