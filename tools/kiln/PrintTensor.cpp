//===- PrintTensor.cpp - Tensors for people to read -----------------------===//

#include "PrintTensor.h"

#include "kiln/Support/Text.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/raw_ostream.h"

#include <charconv>
#include <cmath>

using namespace kiln;

static constexpr int64_t kMaxElements = 1000, kEdgeItems = 3, kLineWidth = 80;

/// A float has the fewest digits that read back as the same value.
static std::string formatElement(const Tensor &tensor, int64_t index) {
  DType type = tensor.getDType();
  if (type == DType::Bool)
    return tensor.getAsInteger(index) ? "true" : "false";
  if (type == DType::U64)
    return std::to_string(tensor.getValues<uint64_t>()[index]);
  if (isInteger(type))
    return std::to_string(tensor.getAsInteger(index));
  double value = tensor.getAsDouble(index);
  if (std::isnan(value))
    return "nan";
  char text[32];
  std::to_chars_result end =
      type == DType::F64
          ? std::to_chars(text, std::end(text), value)
          : std::to_chars(text, std::end(text), static_cast<float>(value));
  return {text, end.ptr};
}

namespace {
class TensorPrinter {
public:
  explicit TensorPrinter(const Tensor &tensor) : tensor(tensor) {}

  /// Prints the part that starts at `axis`, and is number `index` of its kind.
  void print(int64_t axis, int64_t index, raw_ostream &os);

private:
  void separate(int64_t axis, int64_t itemsBefore, raw_ostream &os) const;

  const Tensor &tensor;
  /// The width of the widest element printed so far.
  int64_t width = 1;
};
} // namespace

void TensorPrinter::separate(int64_t axis, int64_t itemsBefore,
                             raw_ostream &os) const {
  int64_t inner = tensor.getRank() - 1 - axis;
  int64_t perLine = std::max<int64_t>((kLineWidth - axis - 1) / (width + 2), 1);
  if (inner == 0 && itemsBefore % perLine != 0)
    os << ", ";
  else
    (os << (inner > 1 ? ",\n\n" : ",\n")).indent(axis + 1);
}

void TensorPrinter::print(int64_t axis, int64_t index, raw_ostream &os) {
  if (axis == tensor.getRank()) {
    std::string text = formatElement(tensor, index);
    width = std::max<int64_t>(width, std::ssize(text));
    os << llvm::right_justify(text, width);
    return;
  }
  int64_t size = tensor.getShape()[axis];
  bool elide = tensor.getNumElements() > kMaxElements && size > 2 * kEdgeItems;
  os << '[';
  for (int64_t i = 0, items = 0; i < size; ++i, ++items) {
    if (items > 0)
      separate(axis, items, os);
    if (elide && i == kEdgeItems) {
      os << "...";
      i = size - kEdgeItems - 1;
    } else {
      print(axis + 1, index * size + i, os);
    }
  }
  os << ']';
}

void kiln::printTensor(StringRef name, const Tensor &tensor, raw_ostream &os) {
  os << escapeUnprintable(name) << ": "
     << describeTensor(tensor.getDType(), tensor.getShape()) << '\n';
  if (tensor.getNumElements() == 0) {
    os << "[]\n";
    return;
  }
  TensorPrinter printer(tensor);
  printer.print(0, 0, llvm::nulls()); // This finds the width of a column.
  printer.print(0, 0, os);
  os << '\n';
}
