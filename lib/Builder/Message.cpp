//===- Message.cpp - Errors at compile time or run time -------------------===//

#include "kiln/Builder/Message.h"

using namespace kiln;
using namespace kiln::build;

void Message::append(const Twine &part) {
  std::string piece = part.str();
  text += piece;
  for (char c : piece)
    pattern.append(c == '{' ? 2 : 1, c);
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
  append("[");
  llvm::interleave(
      shape, [&](Dim size) { append(size); }, [&] { append(", "); });
  append("]");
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
  constexpr size_t kMaxListed = 20;
  if (names.empty())
    return "none";
  std::string text;
  for (auto [i, name] : llvm::enumerate(names.take_front(kMaxListed))) {
    if (i > 0)
      text += i + 1 == names.size() ? " and " : ", ";
    text += "'" + name + "'";
  }
  if (names.size() > kMaxListed)
    text += " and " + std::to_string(names.size() - kMaxListed) + " more";
  return text;
}
