//===- Print.cpp - Sizes as text ------------------------------------------===//

#include "kiln/Shape/Dim.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

using namespace kiln;
using Kind = DimAtom::Kind;

static bool isIdentifier(StringRef name) {
  return !name.empty() && (llvm::isAlpha(name[0]) || name[0] == '_') &&
         llvm::all_of(name, [](char c) {
           return llvm::isAlnum(c) || c == '_' || c == '.';
         });
}

static void printAtom(raw_ostream &os, const DimAtom &atom) {
  if (atom.kind != Kind::Symbol) {
    os << (atom.kind == Kind::FloorDiv ? "floordiv"
           : atom.kind == Kind::Min    ? "min"
                                       : "max")
       << '(' << atom.lhs << ", " << atom.rhs << ')';
  } else if (isIdentifier(atom.name)) {
    os << atom.name;
  } else {
    os << '"';
    llvm::printEscapedString(atom.name, os);
    os << '"';
  }
}

void Dim::print(raw_ostream &os) const {
  bool first = true;
  auto printSign = [&](int64_t value) {
    if (value < 0)
      os << (first ? "-" : " - ");
    else if (!first)
      os << " + ";
    first = false;
    return value < 0 ? -uint64_t(value) : uint64_t(value);
  };
  for (const DimTerm &term : getTerms()) {
    if (uint64_t magnitude = printSign(term.coefficient); magnitude != 1)
      os << magnitude << '*';
    llvm::interleave(
        term.factors, os, [&](const DimAtom *atom) { printAtom(os, *atom); },
        "*");
  }
  if (first || constant != 0) {
    uint64_t magnitude = printSign(constant);
    os << magnitude;
  }
}

std::string Dim::str() const {
  std::string text;
  llvm::raw_string_ostream(text) << *this;
  return text;
}

std::string kiln::toString(ArrayRef<Dim> dims) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << '[';
  llvm::interleaveComma(dims, os);
  os << ']';
  return text;
}
