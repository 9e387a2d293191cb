//===- SizeLimits.cpp - Keeping a model within kiln's limits --------------===//

#include "kiln/Builder/SizeLimits.h"

#include "kiln/Builder/Builder.h"
#include "kiln/Shape/Complexity.h"
#include "kiln/Support/Advice.h"

using namespace kiln;
using namespace kiln::build;

void build::checkLimit(const Limit &limit, int64_t count,
                       const Twine &subject) {
  if (count > limit.most)
    fail(subject, " ", limit.describe());
}

void build::failOnOpenDims(const Twine &what) {
  fail(what,
       " depends on the open dimensions in a way that kiln cannot leave "
       "to run time",
       adviseCommandLine("; fix them with --dim NAME=SIZE"));
}

static void checkFactors(ArrayRef<Dim> sizes) {
  constexpr double kMaxTerms = 4096;
  double elements = 1, terms = 1;
  for (Dim size : sizes) {
    if (isUnwieldy(size))
      failOnOpenDims("the result's shape");
    elements *= double(std::max<int64_t>(getMagnitude(size), 1));
    terms *= double(countTerms(size));
  }
  if (elements > double(limits::kElements.most))
    fail("the shape ", sizes, " is too large: it has ",
         limits::kElements.describe());
  if (terms > kMaxTerms)
    failOnOpenDims("the result's shape");
}

Dim build::checkedProduct(ArrayRef<Dim> sizes) {
  checkFactors(sizes);
  return product(sizes);
}

void build::checkShape(ArrayRef<Dim> shape) {
  checkLimit(limits::kRank, std::ssize(shape), "a tensor has");
  for (Dim size : shape)
    if (size.asConstant().value_or(0) < 0)
      fail("the shape ", shape, " has a negative size");
  checkFactors(shape);
  for (Dim size : shape)
    if (size.asConstant().value_or(0) > kMaxSymbolValue)
      fail("the shape ", shape, " is too large: it has ",
           Limit{kMaxSymbolValue, "elements along an axis"}.describe());
}
