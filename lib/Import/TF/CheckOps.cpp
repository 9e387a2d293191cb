//===- CheckOps.cpp - Assertions and numeric checks -----------------------===//

#include "Walk.h"

#include <cmath>

namespace kiln::tf {

/// Fails the call unless all of `condition` is true.
static void check(Expr condition, const Message &message) {
  Builder &builder = condition.getBuilder();
  if (condition.getRank() > 0)
    condition = reduceAll(Combiner::Min, condition);
  std::optional<Tensor> known = builder.tryGetConstant(condition);
  if (!known || known->getAsInteger(0) == 0)
    builder.check(condition, message);
}

/// A few integers, as a message shows them.
static std::optional<Message> showIntegers(Expr x) {
  constexpr int64_t kMaxShown = 8;
  if (!x || !isInteger(x.getDType()))
    return std::nullopt;
  std::optional<int64_t> count = product(x.getShape()).asConstant();
  if (!count || *count > kMaxShown)
    return std::nullopt;
  Expr flat = flatten(convert(x, DType::I64));
  Message shown(x.getRank() > 0 ? "[" : "");
  for (int64_t i : llvm::seq(*count))
    shown = Message(shown, i > 0 ? ", " : "",
                    view(take(flat, 0, i, 1), {}).getValue());
  return Message(shown, x.getRank() > 0 ? "]" : "");
}

TF_IMPORTER(Assert) {
  Site &site = node.getSite();
  Message message("assertion failed:");
  // A label such as "x = " is left out with the tensor that follows it.
  std::string label;
  for (const Binding &part : llvm::drop_begin(site.inputs)) {
    constexpr size_t kMaxLength = 4096;
    if (message.str().size() > kMaxLength)
      break;
    std::string before = std::exchange(label, "");
    if (hasKind(part, Object::Text)) {
      StringRef text = StringRef(part.object->text).trim();
      if (text.ends_with("="))
        label = " " + text.str();
      else if (!text.empty())
        message = Message(message, before, " ", text);
    } else if (auto shown = showIntegers(site.walk.dereference(part).tensor)) {
      message = Message(message, before, " ", *shown);
    }
  }
  Expr condition = node.input(0);
  if (condition.getDType() != DType::Bool)
    fail("the condition must have type bool, but has ", condition.getDType());
  check(condition, message);
  return {};
}

TF_IMPORTER(StringFormat) {
  return makeObject(
      {.kind = Object::Text,
       .text = node.has("template") ? node.getString("template").str() : ""});
}

TF_IMPORTER(CheckNumerics) {
  Expr x = node.input(0);
  if (node.getSite().walk.options.noAsserts)
    return x;
  // One pass finds the worst fault: 1 for an infinity, and 2 for a NaN.
  Expr isInfinite = equal(apply<AbsOp>(x), INFINITY);
  Expr faults = where(isNaN(x), 2, convert(isInfinite, DType::I32));
  Expr worst = reduceAll(Combiner::Max, faults);
  StringRef text = node.getString("message");
  check(worst < 2, Message(text, ": the tensor has NaN values"));
  check(worst < 1, Message(text, ": the tensor has Inf values"));
  return x;
}

} // namespace kiln::tf
