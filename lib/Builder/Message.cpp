//===- Message.cpp - Errors at compile time or run time -------------------===//

#include "kiln/Builder/Message.h"

#include "Kiln/IR/CheckMessage.h"
#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

using namespace kiln;
using namespace kiln::build;

void Message::append(const Twine &part) {
  std::string piece = part.str();
  text += piece;
  pattern += escapeBraces(piece);
  pieces.emplace_back(std::move(piece));
}

void Message::append(const Message &part) {
  for (const auto &piece : part.pieces) {
    if (const auto *detail = std::get_if<Detail>(&piece))
      appendDetail(*detail);
    else
      append(std::get<std::string>(piece));
  }
}

void Message::append(Dim size) {
  if (size.isConstant())
    append(size.str());
  else
    appendDetail(size);
}

void Message::append(Value scalar) { appendDetail(scalar); }

void Message::append(ArrayRef<Dim> shape) {
  auto shown = size_t(limits::kRank.most);
  append("[");
  llvm::interleave(
      shape.take_front(shown), [&](Dim size) { append(size); },
      [&] { append(", "); });
  append(shape.size() > shown ? ", ...]" : "]");
}

void Message::appendDetail(Detail detail) {
  const Dim *size = std::get_if<Dim>(&detail);
  text += size ? size->str() : "?";
  if (!llvm::is_contained(details, detail))
    details.push_back(detail);
  pattern +=
      "{" + std::to_string(llvm::find(details, detail) - details.begin()) + "}";
  pieces.emplace_back(detail);
}

std::string build::listNames(ArrayRef<std::string> names) {
  std::string list = quoteAll(names);
  // A list that is cut short has its "and" already.
  if (names.size() < 2 || !list.ends_with('\''))
    return list;
  return quoteAll(names.drop_back()) + " and " + quote(names.back());
}
