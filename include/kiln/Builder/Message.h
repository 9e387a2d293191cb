//===- Message.h - Errors at compile time or run time ---------------------===//

#ifndef KILN_BUILDER_MESSAGE_H
#define KILN_BUILDER_MESSAGE_H

#include "Kiln/IR/KilnTypes.h"

#include <concepts>
#include <stdexcept>
#include <variant>

namespace kiln::build {

/// Text with sizes in it. The same message serves a fault that the compiler
/// sees and one that shows only at run time, when the sizes have values.
class Message {
public:
  /// A size, or an i64 scalar of the graph.
  using Detail = std::variant<Dim, Value>;

  template <typename... Parts>
  explicit Message(const Parts &...parts) {
    (append(parts), ...);
  }

  /// The text, with sizes spelled as formulas.
  const std::string &str() const { return text; }

  /// The text as `kiln.require` and `kiln.check` take it, and what it names.
  const std::string &getPattern() const { return pattern; }
  ArrayRef<Detail> getDetails() const { return details; }

private:
  void append(const Twine &part);
  void append(const Message &part);
  void append(DType type) { append(getName(type)); }
  void append(Dim size);
  void append(Value scalar);
  void append(ArrayRef<Dim> shape);
  void append(ArrayRef<int64_t> list) { append(Shape(list)); }
  void append(std::integral auto number) { append(Dim(number)); }
  void appendDetail(Detail detail);

  std::string text, pattern;
  SmallVector<Detail> details;
  /// Text and details in order, so that one message can be part of another.
  SmallVector<std::variant<std::string, Detail>, 0> pieces;
};

/// A fault in the model or the flags. An importer catches it, and says where.
struct BuildError : std::runtime_error {
  using runtime_error::runtime_error;

  /// Set if the model is valid and kiln understands it, but it is bound to fail
  /// here, with this message. That does no harm in a branch that is not taken.
  std::string certainFailure;
};

template <typename... Parts>
[[noreturn]] void fail(const Parts &...parts) {
  throw BuildError(Message(parts...).str());
}

/// "'a', 'b' and 'c'", cut short if there are many.
std::string listNames(ArrayRef<std::string> names);

} // namespace kiln::build

#endif // KILN_BUILDER_MESSAGE_H
