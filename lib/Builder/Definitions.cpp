//===- Definitions.cpp - Reading the functions that define custom ops -----===//
//
// Calls and gradients are inlined here, in each definition's own symbols. So a
// fault among the definitions shows at its line, whatever the model is.
//
//===----------------------------------------------------------------------===//

#include "Definitions.h"

#include "Kiln/IR/Extern.h"
#include "Kiln/IR/Symbols.h"
#include "Kiln/IR/Winograd.h"
#include "kiln/Builder/Message.h"
#include "kiln/Builder/ParseIR.h"
#include "kiln/Builder/SizeLimits.h"
#include "kiln/Support/Text.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace kiln;
using namespace kiln::build;
using mlir::TypeRange;
using mlir::func::FuncOp;
using Values = SmallVector<Value>;

static std::string describe(Location location) {
  auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  return place
             ? (place.getFilename().getValue() + ":" + Twine(place.getLine()) +
                ":" + Twine(place.getColumn()) + ": ")
                   .str()
             : "";
}

template <typename... Parts>
[[noreturn]] static void failAt(Operation *op, const Parts &...parts) {
  fail(describe(op->getLoc()), parts...);
}

static std::string describe(TypeRange types) {
  std::string text = "(";
  for (mlir::Type type : types) {
    auto tensor = cast<TensorType>(type);
    text += (text.size() > 1 ? ", " : "") + getName(tensor.getDType()).str() +
            toString(tensor.getShape());
  }
  return text + ")";
}

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

/// Refuses a misspelt attribute, which would otherwise be ignored.
static void checkAttributes(
    FuncOp function, ArrayRef<mlir::NamedAttribute> attributes,
    ArrayRef<std::pair<StringRef, bool (*)(mlir::Attribute)>> known) {
  for (mlir::NamedAttribute attribute : attributes) {
    StringRef name = attribute.getName();
    const auto *found =
        llvm::find_if(known, [&](auto entry) { return entry.first == name; });
    if (found == known.end())
      failAt(function, quote(name), " means nothing here; kiln knows ",
             listNames(llvm::to_vector_of<std::string>(
                 llvm::make_first_range(known))));
    if (!found->second(attribute.getValue()))
      failAt(function, quote(name), " has the wrong kind of value");
  }
}

template <typename T>
static bool isKind(mlir::Attribute value) {
  return isa<T>(value);
}

static bool isListOfStrings(mlir::Attribute value) {
  auto list = dyn_cast<mlir::ArrayAttr>(value);
  return list && llvm::all_of(list, llvm::IsaPred<mlir::StringAttr>);
}

static void checkSignature(FuncOp function) {
  for (mlir::Type type : llvm::concat<const mlir::Type>(
           function.getArgumentTypes(), function.getResultTypes())) {
    auto tensor = dyn_cast<TensorType>(type);
    if (!tensor)
      failAt(function, "a definition takes and gives only !kiln.tensor");
    if (llvm::count(tensor.getShape(), Dim::symbol(kAnyAxes)) > 1)
      failAt(function, "a tensor may have \"...\" only once");
  }
  if (function.getNumResults() == 0 ||
      (!function.isExternal() && !function.getBody().hasOneBlock()))
    failAt(function, "a definition needs a result, and at most one block");
  checkAttributes(function, function->getDiscardableAttrDictionary().getValue(),
                  {{kOpAttr, isKind<mlir::StringAttr>},
                   {kSymbolAttr, isKind<mlir::StringAttr>},
                   {kGradientAttr, isKind<mlir::FlatSymbolRefAttr>},
                   {kIgnoreAttr, isListOfStrings}});
  for (unsigned index : llvm::seq(function.getNumArguments()))
    checkAttributes(function,
                    mlir::function_interface_impl::getArgAttrs(function, index),
                    {{kAttributeAttr, isKind<mlir::StringAttr>},
                     {kDefaultAttr, [](mlir::Attribute) { return true; }},
                     {"kiln.name", isKind<mlir::StringAttr>}});
}

static void checkBody(FuncOp function) {
  SmallVector<StringRef> known, used;
  for (mlir::BlockArgument argument : function.getArguments()) {
    if (function.getArgAttr(argument.getArgNumber(), kDefaultAttr) &&
        (getAttributeName(argument).empty() || !getDefault(argument)))
      failAt(function, "a ", kDefaultAttr, " goes beside a ", kAttributeAttr,
             ", and is a number, an array of numbers or a string");
    if (givesSize(argument))
      known.push_back(getAttributeName(argument));
    for (Dim size : getShape(argument)) {
      size.collectSymbols(used);
      if (size.asSymbol())
        size.collectSymbols(known);
    }
  }
  function.getBody().walk([&](Operation *op) {
    if (!isa<mlir::func::ReturnOp, mlir::func::CallOp>(op) &&
        (!llvm::isa_and_present<KilnDialect>(op->getDialect()) ||
         isa<WeightOp, ReadOp, WriteOp, VariableOp, PackOp, UnpackOp, FusionOp,
             WinogradInputOp, WinogradOutputOp>(op)))
      failAt(op, op->getName().getStringRef(),
             " cannot be part of a custom op");
    if (!llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
      failAt(op, "every value must be a !kiln.tensor");
    for (StringRef name : getDefinedSymbols(op)) {
      if (llvm::is_contained(known, name))
        failAt(op, "the size ", quote(name), " is defined twice");
      known.push_back(name);
    }
    collectSymbols(op, used);
  });
  for (StringRef name : used)
    if (!llvm::is_contained(known, name))
      failAt(function, "nothing gives the size ", quote(name),
             "; it must be a whole size of an argument, or the name of an "
             "integer attribute");
}

//===----------------------------------------------------------------------===//
// Inlining
//===----------------------------------------------------------------------===//

/// Gives a declaration the body that calls its C function.
static void defineExternal(FuncOp function) {
  auto given = function->getAttrOfType<mlir::StringAttr>(kSymbolAttr);
  if (!function.isExternal()) {
    if (given)
      failAt(function, "a function with a body has no use for ", kSymbolAttr);
    return;
  }
  StringRef symbol = given ? given.getValue() : function.getName();
  if (!isCIdentifier(symbol))
    failAt(function, quote(symbol),
           " is no C identifier; name the C function with attributes {",
           kSymbolAttr, " = \"NAME\"}");
  auto ops = OpBuilder::atBlockEnd(function.addEntryBlock());
  auto call =
      ExternOp::create(ops, function.getLoc(), function.getResultTypes(),
                       symbol, function.getArguments());
  mlir::func::ReturnOp::create(ops, function.getLoc(), call.getResults());
}

/// The values of the symbols of `callee` that give it just these types.
static std::optional<SizeBindings> match(FuncOp callee, TypeRange arguments,
                                         TypeRange results) {
  if (callee.getNumArguments() != arguments.size() ||
      callee.getNumResults() != results.size())
    return std::nullopt;
  SmallVector<std::pair<TensorType, TensorType>> pairs;
  for (auto [declared, actual] :
       {std::pair<TypeRange, TypeRange>(callee.getArgumentTypes(), arguments),
        {callee.getResultTypes(), results}})
    for (auto [first, second] : llvm::zip(declared, actual))
      pairs.emplace_back(cast<TensorType>(first), cast<TensorType>(second));
  SizeBindings sizes;
  for (auto [declared, actual] : pairs)
    bindSizes(declared.getShape(), actual.getShape(), sizes);
  for (auto [declared, actual] : pairs)
    if (declared.withShape(substitute(declared.getShape(), sizes)) != actual)
      return std::nullopt;
  return sizes;
}

namespace {
class Expander {
public:
  explicit Expander(mlir::ModuleOp module) : symbols(module) {}
  void expand(FuncOp function);

private:
  FuncOp getCallee(Operation *user, StringRef name);
  void inlineCall(mlir::func::CallOp call);
  void attachGradient(FuncOp function, FuncOp gradient);

  mlir::SymbolTable symbols;
  /// False while a function is being expanded.
  DenseMap<Operation *, bool> isDone;
  /// The calls that are open, and the ops that have been copied.
  int64_t depth = 0, copied = 0;
};
} // namespace

FuncOp Expander::getCallee(Operation *user, StringRef name) {
  auto callee = symbols.lookup<FuncOp>(name);
  if (!callee)
    failAt(user, "this file has no function ", quote(name));
  if (!isDone.lookup_or(callee, true))
    failAt(user, quote(name), " needs itself, by way of calls or gradients");
  llvm::SaveAndRestore inner(depth, depth + 1);
  if (depth > limits::kCallDepth.most)
    failAt(user, "the definitions have ", limits::kCallDepth.describe());
  expand(callee);
  callee.walk([&](Operation *) { ++copied; });
  if (copied > limits::kNodes.most)
    failAt(user, "the definitions expand to ", limits::kNodes.describe());
  return callee;
}

void Expander::inlineCall(mlir::func::CallOp call) {
  FuncOp callee = getCallee(call, call.getCallee());
  std::optional<SizeBindings> sizes =
      match(callee, call.getOperandTypes(), call.getResultTypes());
  Values results;
  OpBuilder ops(call);
  if (sizes) {
    checkInlinedShapes(callee, *sizes);
    results = inlineDefinition(ops, call.getLoc(), callee, call.getOperands(),
                               *sizes);
  }
  if (!llvm::equal(ValueRange(results).getTypes(), call.getResultTypes()) ||
      !sizes)
    failAt(call, "the call has the type ", describe(call.getOperandTypes()),
           " -> ", describe(call.getResultTypes()), ", but ",
           quote(callee.getName()), " has ",
           describe(callee.getArgumentTypes()), " -> ",
           describe(callee.getResultTypes()));
  call.replaceAllUsesWith(results);
  call.erase();
}

void Expander::attachGradient(FuncOp function, FuncOp gradient) {
  Operation *end = function.front().getTerminator();
  Values inputs, values;
  for (mlir::BlockArgument argument : function.getArguments())
    if (isFloat(getDType(argument)) && getAttributeName(argument).empty())
      inputs.push_back(argument);
  for (Value result : end->getOperands())
    if (isFloat(getDType(result)))
      values.push_back(result);
  if (inputs.empty() || values.empty())
    failAt(function, "a gradient needs a floating-point input and result");

  OpBuilder ops(end);
  Location location = function.getLoc();
  SmallVector<mlir::Type> seedTypes(ValueRange(values).getTypes()),
      wanted(ValueRange(inputs).getTypes());
  auto custom =
      CustomGradientOp::create(ops, location, seedTypes, values, inputs);
  mlir::Block *body =
      ops.createBlock(&custom.getRegion(), {}, seedTypes,
                      SmallVector<Location>(values.size(), location));
  Values arguments(function.getArguments());
  if (gradient.getNumArguments() ==
      arguments.size() + end->getNumOperands() + values.size())
    llvm::append_range(arguments, end->getOperands());
  llvm::append_range(arguments, body->getArguments());

  SmallVector<mlir::Type> given(ValueRange(arguments).getTypes());
  std::optional<SizeBindings> sizes = match(gradient, given, wanted);
  if (!sizes)
    failAt(gradient, "as the gradient of ", quote(function.getName()), ", ",
           quote(gradient.getName()), " must have the type ", describe(given),
           " -> ", describe(wanted), ", but has ",
           describe(gradient.getArgumentTypes()), " -> ",
           describe(gradient.getResultTypes()),
           "; it takes the op's arguments, its results if it needs them, and "
           "the gradient of each floating-point result");
  checkInlinedShapes(gradient, *sizes);
  YieldOp::create(ops, location,
                  inlineDefinition(ops, location, gradient, arguments, *sizes));
  ValueRange rest = custom.getResults();
  for (mlir::OpOperand &result : end->getOpOperands())
    if (isFloat(getDType(result.get()))) {
      result.set(rest.front());
      rest = rest.drop_front();
    }
}

void Expander::expand(FuncOp function) {
  if (!isDone.try_emplace(function, false).second)
    return;
  SmallVector<mlir::func::CallOp> calls;
  function.walk([&](mlir::func::CallOp call) { calls.push_back(call); });
  for (mlir::func::CallOp call : calls)
    inlineCall(call);
  if (auto name =
          function->getAttrOfType<mlir::FlatSymbolRefAttr>(kGradientAttr))
    attachGradient(function, getCallee(function, name.getValue()));
  checkBody(function);
  isDone[function] = true;
}

mlir::OwningOpRef<mlir::ModuleOp>
build::readDefinitions(MLIRContext *context, StringRef text, StringRef origin) {
  std::string problem;
  mlir::ScopedDiagnosticHandler handler(
      context, [&](mlir::Diagnostic &diagnostic) {
        if (problem.empty())
          problem = describe(diagnostic.getLocation()) + diagnostic.str();
      });
  // The sizes that a definition defines get new names wherever it is used, so
  // these must not be taken for sizes of the model that depend on data.
  llvm::SaveAndRestore names(
      context->getOrLoadDialect<KilnDialect>()->getSymbolNames());

  // Verifying the whole module would hold each call to its callee's symbols.
  mlir::OwningOpRef<mlir::ModuleOp> module = parseIR(context, text, origin);
  if (!module)
    fail(problem);
  if (module->getBodyRegion().empty() || module->getBody()->empty())
    fail(quote(origin), " defines no op");
  llvm::StringSet<> seen;
  for (Operation &op : *module->getBody()) {
    auto function = dyn_cast<FuncOp>(op);
    if (!function)
      failAt(&op, "a file of custom ops may hold only func.func");
    if (failed(mlir::verify(function)))
      fail(problem, function.isExternal() && function.isPublic()
                        ? "; write `func.func private`"
                        : "");
    if (!seen.insert(function.getName()).second)
      failAt(function, "another function is called ", quote(function.getName()),
             "; to define an op for more types, name it in ", kOpAttr);
    checkSignature(function);
    defineExternal(function);
    checkBody(function);
  }
  Expander expander(*module);
  for (FuncOp function : module->getOps<FuncOp>())
    expander.expand(function);
  return module;
}
