//===- Amounts.cpp - Numbers and lists, for people to read ----------------===//

#include "kiln/Inspect/Amounts.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/raw_ostream.h"

#include <cmath>

using namespace kiln;

static std::string scale(double value, double base, ArrayRef<StringRef> units) {
  while (std::fabs(value) >= 999.5 && units.size() > 1) {
    value /= base;
    units = units.drop_front();
  }
  std::string text;
  llvm::raw_string_ostream(text) << llvm::format("%.3g", value) << units[0];
  return text;
}

std::string inspect::abbreviate(double count) {
  return scale(count, 1000, {"", "k", "M", "G", "T", "P"});
}

std::string inspect::abbreviate(Dim count) {
  SmallVector<std::string> terms;
  for (const DimTerm &term : count.getTerms())
    terms.push_back((term.coefficient == 1
                         ? ""
                         : abbreviate(double(term.coefficient)) + "*") +
                    Dim::fromTerms({{1, term.factors}}, 0).str());
  if (terms.empty() || count.getConstantTerm() != 0)
    terms.push_back(abbreviate(double(count.getConstantTerm())));
  std::string text = terms.front();
  for (StringRef term : llvm::drop_begin(terms)) {
    text += term.consume_front("-") ? " - " : " + ";
    text += term;
  }
  return text;
}

std::string inspect::describeBytes(double bytes) {
  return scale(bytes, 1024, {" bytes", " KiB", " MiB", " GiB", " TiB"});
}

std::string inspect::countOf(int64_t count, StringRef noun) {
  return (Twine(count) + " " + noun + (count == 1 ? "" : "s")).str();
}

std::string inspect::describeType(DType type, ArrayRef<Dim> shape) {
  return getName(type).str() + toString(shape);
}

std::string inspect::describeCounts(const Counts &counts, size_t limit) {
  SmallVector<std::pair<StringRef, int64_t>> sorted(counts.begin(),
                                                    counts.end());
  llvm::sort(sorted, [](const auto &a, const auto &b) {
    return std::pair(b.second, a.first) < std::pair(a.second, b.first);
  });
  SmallVector<std::string> parts;
  for (auto [name, count] : ArrayRef(sorted).take_front(limit))
    parts.push_back(std::to_string(count) + " " + name.str());
  if (sorted.size() > limit)
    parts.push_back("…");
  return llvm::join(parts, ", ");
}
