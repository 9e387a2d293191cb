//===- CustomOps.cpp - Fitting a node to the user's definition ------------===//

#include "kiln/Builder/CustomOps.h"

#include "Definitions.h"
#include "Kiln/IR/Attachment.h"
#include "Kiln/IR/Signature.h"
#include "Kiln/IR/Symbols.h"
#include "Nested.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::build;
using mlir::BlockArgument;
using mlir::func::FuncOp;
using Published = Attachment<const CustomOps *>;

Tensor build::makeStringAttribute(StringRef text) {
  return Tensor::fromBytes(DType::U8, int64_t(text.size()),
                           {text.data(), text.size()});
}

std::string build::adviseDefining(StringRef name) {
  return "to define an op yourself, give --ops a file that has a function " +
         quote(name) + " in kiln IR, or declares a C function for it: see " +
         "docs/custom-ops.md";
}

CustomOps::~CustomOps() {
  if (const CustomOps *&published = Published::get(context); published == this)
    published = nullptr;
}

void CustomOps::add(StringRef text, StringRef origin) {
  modules.push_back(readDefinitions(context, text, origin));
  for (FuncOp function : modules.back()->getOps<FuncOp>()) {
    auto op = function->getAttrOfType<mlir::StringAttr>(kOpAttr);
    byName[(op ? op.getValue() : function.getName()).str()].push_back(function);
  }
}

void CustomOps::publish() { Published::get(context) = this; }

const CustomOps *CustomOps::find(MLIRContext *context, StringRef op) {
  const CustomOps *ops = Published::get(context);
  return ops && ops->byName.contains(op.str()) ? ops : nullptr;
}

//===----------------------------------------------------------------------===//
// Choosing a definition
//===----------------------------------------------------------------------===//

static std::optional<int64_t> findAnyAxes(ArrayRef<Dim> declared) {
  const Dim *found = llvm::find(declared, Dim::symbol(kAnyAxes));
  return found == declared.end() ? std::nullopt
                                 : std::optional(found - declared.begin());
}

static bool fitsRank(ArrayRef<Dim> declared, int64_t rank) {
  return findAnyAxes(declared) ? rank + 1 >= std::ssize(declared)
                               : rank == std::ssize(declared);
}

static SmallVector<Value> getInputs(FuncOp definition) {
  SmallVector<Value> inputs;
  for (BlockArgument argument : definition.getArguments())
    if (getAttributeName(argument).empty())
      inputs.push_back(argument);
  return inputs;
}

static std::string describe(Value tensor) {
  return getName(getDType(tensor)).str() + toString(getShape(tensor));
}

static std::string describeAll(ArrayRef<Value> tensors) {
  return "(" + llvm::join(llvm::map_to_vector(tensors, describe), ", ") + ")";
}

static FuncOp choose(ArrayRef<FuncOp> definitions, ArrayRef<Expr> inputs) {
  SmallVector<std::string> offered;
  for (FuncOp definition : definitions) {
    SmallVector<Value> declared = getInputs(definition);
    if (llvm::equal(declared, inputs, [](Value wanted, Expr given) {
          return getDType(wanted) == given.getDType() &&
                 fitsRank(getShape(wanted), given.getRank());
        }))
      return definition;
    offered.push_back(describeAll(declared));
  }
  fail("its inputs are ", describeAll(SmallVector<Value>(inputs)),
       ", but the custom op's signature takes ", llvm::join(offered, " or "));
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

/// An attribute that is dropped in silence could be a wrong result.
static void expectKnown(FuncOp definition, const CustomAttributes &attributes) {
  SmallVector<StringRef> known;
  for (BlockArgument argument : definition.getArguments())
    known.push_back(getAttributeName(argument));
  if (auto ignored = definition->getAttrOfType<mlir::ArrayAttr>(kIgnoreAttr))
    llvm::append_range(known, ignored.getAsValueRange<mlir::StringAttr>());
  for (const auto &[name, value] : attributes)
    if (!llvm::is_contained(known, name))
      fail("the custom op's signature does not take its attribute ",
           quote(name), "; add an argument that is marked {", kAttributeAttr,
           " = \"", name, "\"}, or list the name in ", kIgnoreAttr);
}

/// Floats may round, but no other number may change.
static std::optional<Tensor> convertAttribute(const Tensor &value, DType type) {
  if (value.getDType() == type)
    return value;
  Tensor converted(type, value.getShape());
  for (int64_t i : llvm::seq(value.getNumElements())) {
    if (isFloat(type)) {
      converted.setFromDouble(i, value.getAsDouble(i));
      continue;
    }
    if (isFloat(value.getDType()))
      return std::nullopt;
    converted.setFromInteger(i, value.getAsInteger(i));
    if (converted.getAsDouble(i) != value.getAsDouble(i))
      return std::nullopt;
  }
  return converted;
}

static Tensor getAttribute(BlockArgument argument,
                           const CustomAttributes &attributes) {
  StringRef name = getAttributeName(argument);
  auto found = attributes.find(name.str());
  std::optional<Tensor> value =
      found == attributes.end() ? getDefault(argument) : found->second;
  if (!value && found == attributes.end())
    fail("it lacks the attribute ", quote(name),
         ", for which the custom op's signature has no ", kDefaultAttr);
  if (!value)
    fail("its attribute ", quote(name),
         " is no number, list of numbers, string or tensor");
  std::optional<Tensor> converted =
      convertAttribute(*value, getDType(argument));
  if (!converted || !fitsRank(getShape(argument), value->getRank()))
    fail("its attribute ", quote(name), " is ",
         describeTensor(value->getDType(), value->getShape()),
         ", which does not fit the ", describe(argument),
         " of the custom op's signature");
  return *converted;
}

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

namespace {
/// What the symbols of a definition stand for at one node.
struct NodeSizes {
  void bind(ArrayRef<Dim> declared, ArrayRef<Dim> actual);

  /// The shape that the definition sees, and the one that the model does.
  Shape getMerged(ArrayRef<Dim> declared) const {
    return substitute(declared, sizes);
  }
  Shape expand(ArrayRef<Dim> declared, Shape merged) const;

  SizeBindings sizes;
  Shape anyAxes;
};
} // namespace

void NodeSizes::bind(ArrayRef<Dim> declared, ArrayRef<Dim> actual) {
  Shape merged(actual);
  if (std::optional<int64_t> first = findAnyAxes(declared)) {
    ArrayRef<Dim> axes =
        actual.slice(*first, actual.size() + 1 - declared.size());
    if (!sizes.contains(kAnyAxes))
      anyAxes = Shape(axes);
    auto *place = merged.begin() + *first;
    merged.insert(merged.erase(place, place + axes.size()), product(axes));
  }
  bindSizes(declared, merged, sizes);
}

Shape NodeSizes::expand(ArrayRef<Dim> declared, Shape merged) const {
  if (std::optional<int64_t> first = findAnyAxes(declared))
    merged.insert(merged.erase(merged.begin() + *first), anyAxes.begin(),
                  anyAxes.end());
  return merged;
}

/// Refuses sizes that the definition's own checks, or its types, rule out. The
/// body would not be valid IR with them.
static void requireValidSizes(Builder &builder, FuncOp definition,
                              const SizeBindings &sizes) {
  auto isBound = [&](ArrayRef<Dim> declared) {
    SmallVector<StringRef> symbols;
    for (Dim size : declared)
      size.collectSymbols(symbols);
    return llvm::all_of(symbols,
                        [&](StringRef name) { return sizes.contains(name); });
  };
  for (RequireOp op : definition.getOps<RequireOp>()) {
    Shape mentioned = {op.getLhs(), op.getRhs()};
    llvm::append_range(mentioned, op.getDetails());
    if (!isBound(mentioned) || !asConstants(substitute(mentioned, sizes)))
      continue;
    SymbolValues values;
    for (const auto &[name, size] : sizes)
      values[name] = size.getConstantTerm();
    if (Error error = runRequire(op, values))
      builder.requireEqual(0, 1, Message(llvm::toString(std::move(error))));
  }
  for (Operation &op : definition.front())
    for (Value result : op.getResults())
      for (Dim size : getShape(result))
        if (isBound(size))
          requireSize(builder, substitute(size, sizes).front(),
                      "the custom op's size " + size.str());
}

static SmallVector<Value> inlineAtEnd(Builder &builder, FuncOp definition,
                                      ValueRange arguments,
                                      const SizeBindings &sizes) {
  auto defines = [](Operation *op) {
    return mlir::WalkResult(success(getDefinedSymbols(op).empty()));
  };
  // As after any region, what is learned from here on may hold only of data.
  if (definition.walk(defines).wasInterrupted())
    Nested{builder, {}};
  auto end = builder.insert<YieldOp>();
  OpBuilder ops(end);
  SmallVector<Value> results =
      inlineDefinition(ops, end.getLoc(), definition, arguments, sizes);
  end.erase();
  return results;
}

CustomResults CustomOps::apply(Builder &builder, StringRef op,
                               ArrayRef<Expr> inputs,
                               const CustomAttributes &attributes) const {
  auto found = byName.find(op.str());
  if (found == byName.end())
    fail("no custom op is called ", quote(op), "; those defined are ",
         listNames(
             llvm::to_vector_of<std::string>(llvm::make_first_range(byName))));
  FuncOp definition = choose(found->second, inputs);
  expectKnown(definition, attributes);

  NodeSizes node;
  Exprs given;
  SmallVector<std::string> roles;
  size_t nextInput = 0;
  for (BlockArgument argument : definition.getArguments()) {
    StringRef name = getAttributeName(argument);
    roles.push_back(name.empty() ? "input " + std::to_string(nextInput)
                                 : "the attribute " + quote(name));
    given.push_back(name.empty()
                        ? inputs[nextInput++]
                        : builder.constant(getAttribute(argument, attributes)));
  }
  for (auto [argument, value] : llvm::zip(definition.getArguments(), given))
    if (givesSize(argument))
      node.sizes.try_emplace(getAttributeName(argument),
                             builder.getDims(value, "an attribute").front());
  for (auto [argument, value] : llvm::zip(definition.getArguments(), given))
    node.bind(getShape(argument), value.getShape());

  SmallVector<Value> arguments;
  for (auto [argument, value, role] :
       llvm::zip(definition.getArguments(), given, roles)) {
    ArrayRef<Dim> declared = getShape(argument);
    Shape merged = node.getMerged(declared);
    Expr fitted = conform(value, node.expand(declared, merged),
                          role +
                              ", which the custom op's signature declares "
                              "as " +
                              toString(declared) + ",");
    arguments.push_back(view(fitted, merged));
  }
  requireValidSizes(builder, definition, node.sizes);
  checkInlinedShapes(definition, node.sizes);

  CustomResults results;
  for (auto [index, value] : llvm::enumerate(
           inlineAtEnd(builder, definition, arguments, node.sizes))) {
    auto declared = cast<TensorType>(definition.getResultTypes()[index]);
    results.values.push_back(
        view({builder, value},
             node.expand(declared.getShape(), Shape(getShape(value)))));
    auto name =
        definition.getResultAttrOfType<mlir::StringAttr>(index, kNameAttr);
    results.names.push_back(name ? name.getValue() : "");
  }
  return results;
}
