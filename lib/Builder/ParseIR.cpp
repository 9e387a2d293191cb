//===- ParseIR.cpp - Parsing kiln IR that may be damaged ------------------===//

#include "kiln/Builder/ParseIR.h"

#include "kiln/Builder/Builder.h"
#include "kiln/Builder/SizeLimits.h"
#include "kiln/Support/Nesting.h"

#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::build;

namespace {
/// An alias lets a short text name an attribute or a type of any depth and
/// size, which MLIR would recurse over.
class LimitChecker {
public:
  LogicalResult check(Operation *op, int64_t nesting);

private:
  struct Extent {
    int64_t depth = 1, size = 1;
  };
  template <typename Element>
  Extent measure(Element element, int64_t depth = 0);

  DenseMap<const void *, Extent> measured;
};
} // namespace

template <typename Element>
LimitChecker::Extent LimitChecker::measure(Element element, int64_t depth) {
  auto found = measured.find(element.getAsOpaquePointer());
  Extent extent = found == measured.end() ? Extent() : found->second;
  checkLimit(limits::kSyntaxDepth, depth + extent.depth, "an alias has");
  if (found != measured.end())
    return extent;

  if constexpr (std::is_same_v<Element, mlir::Type>) {
    if (auto tensor = dyn_cast<TensorType>(element))
      checkShape(tensor.getShape());
    if (auto dense = dyn_cast<mlir::RankedTensorType>(element);
        dense && dense.hasStaticShape())
      checkShape(Shape(dense.getShape()));
  }
  // MLIR's frames cannot be unwound through.
  SmallVector<mlir::Attribute> attributes;
  SmallVector<mlir::Type> types;
  element.walkImmediateSubElements(
      [&](mlir::Attribute part) { attributes.push_back(part); },
      [&](mlir::Type part) { types.push_back(part); });
  auto add = [&](auto part) {
    Extent inner = part ? measure(part, depth + 1) : Extent();
    extent = {std::max(extent.depth, inner.depth + 1),
              extent.size + inner.size};
    checkLimit(limits::kOps, extent.size, "an alias expands to");
  };
  llvm::for_each(attributes, add);
  llvm::for_each(types, add);
  return measured[element.getAsOpaquePointer()] = extent;
}

LogicalResult LimitChecker::check(Operation *op, int64_t nesting) {
  // Until it has been measured, even the location is unsafe to report.
  Location location = op->getParentOp()
                          ? op->getParentOp()->getLoc()
                          : mlir::UnknownLoc::get(op->getContext());
  try {
    measure<mlir::Attribute>(op->getLoc());
    location = op->getLoc();
    measure<mlir::Attribute>(op->getAttrDictionary());
    for (mlir::Type type : op->getResultTypes())
      measure(type);
    for (mlir::Region &region : op->getRegions())
      for (mlir::Block &block : region)
        for (mlir::BlockArgument argument : block.getArguments()) {
          measure(argument.getType());
          measure<mlir::Attribute>(argument.getLoc());
        }
    nesting += isa<IfOp, WhileOp, ScanOp>(op);
    checkLimit(limits::kNesting, nesting, "the graph has");
  } catch (const BuildError &error) {
    return mlir::emitError(location, error.what());
  }
  for (mlir::Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      if (failed(check(&inner, nesting)))
        return failure();
  return success();
}

/// The parser makes room for all that "%x#1000" implies. A real result needs a
/// type, so there are fewer of them than characters.
static bool namesTooManyResults(StringRef syntax) {
  llvm::StringMap<uint64_t> highest;
  uint64_t total = 0;
  for (StringRef use : llvm::split(syntax, '%')) {
    StringRef name = use.take_while([](char c) {
      return llvm::isAlnum(c) || StringRef("$._-").contains(c);
    });
    StringRef rest = use.drop_front(name.size()).ltrim({" \t\r\n\0", 5});
    uint32_t number = 0;
    if (!rest.consume_front("#") || rest.consumeInteger(10, number))
      continue;
    if (uint64_t &known = highest[name]; number > known)
      total += number - std::exchange(known, number);
  }
  return total > syntax.size();
}

mlir::OwningOpRef<mlir::ModuleOp>
build::parseIR(MLIRContext *context, StringRef text, StringRef origin) {
  auto refuse = [&](const Twine &message) {
    mlir::emitError(mlir::FileLineColLoc::get(context, origin, 1, 1), message);
    return nullptr;
  };
  if (text.starts_with("ML\xEFR"))
    return refuse("this is MLIR's bytecode, and kiln reads only its text");
  std::string syntax = getSyntax(text);
  if (nestsTooDeep(syntax))
    return refuse("the file has " + limits::kSyntaxDepth.describe());
  if (namesTooManyResults(syntax))
    return refuse(
        "a use such as %x#9 names more results than the file defines");
  // The parser reads up to a terminator, which a mapped file lacks.
  auto module = mlir::parseSourceString<mlir::ModuleOp>(
      text.str(), mlir::ParserConfig(context, /*verifyAfterParse=*/false),
      origin);
  if (!module || failed(LimitChecker().check(*module, 0)))
    return nullptr;
  return module;
}
