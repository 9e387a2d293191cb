//===- Fourier.cpp - The discrete Fourier transform -----------------------===//
//
// A short transform is a matrix product. A long one is a few of those, one for
// each factor of its length (Cooley and Tukey). A length that is open, or has a
// large prime factor, becomes a convolution of a length that does factor
// (Bluestein). Complex tensors here are [..., part, element].
//
//===----------------------------------------------------------------------===//

#include "kiln/Builder/Fourier.h"

#include <cmath>
#include <numbers>

using namespace kiln;
using namespace kiln::build;

/// The longest transform that is worth one product, and the longest that is
/// cheaper so than as a convolution.
static constexpr int64_t kMaxFactor = 64, kMaxPrime = 1024;

/// `exp(sign * 2 pi i * steps / period)`. Reducing the integers first keeps the
/// angle exact to rounding.
static Expr getRoots(Expr steps, Dim period, double sign, DType type) {
  Expr angle = convert(apply<RemOp>(steps, period), DType::F64) / period;
  angle = unsqueeze(angle * (sign * 2 * std::numbers::pi), -2);
  return convert(concat({apply<CosOp>(angle), apply<SinOp>(angle)}, -2), type);
}

/// `exp(sign * 2 pi i * row * column / period)`, as [row, part, column].
static Expr getRootTable(Expr like, Dim rows, Dim columns, Dim period,
                         double sign) {
  Expr row = iota(like.getBuilder(), rows, 0, 2);
  return getRoots(row * iota(like.getBuilder(), columns), period, sign,
                  like.getDType());
}

/// -1 for the real part, and 1 for the imaginary part.
static Expr getPartSigns(Expr like) {
  return convert(iota(like.getBuilder(), 2, 0, 2) * 2 - 1, like.getDType());
}

/// The complex product. `x` may be real.
static Expr multiply(Expr x, Expr factor) {
  if (x.getDim(-2) == 1)
    return x * factor;
  Expr crossed = take(factor, -2, 1, 1) * getPartSigns(x);
  Expr direct = x * take(factor, -2, 0, 1);
  return direct + reverse(x, -2) * crossed;
}

static Expr transformByProduct(Expr x, double sign) {
  Dim length = x.getDim(-1);
  Expr matrix = getRootTable(x, length, length, length, sign);
  // The imaginary parts meet the same roots, times i.
  if (x.getDim(-2) == 2)
    matrix = concat({matrix, reverse(matrix, 1) * getPartSigns(x)}, 0);
  Expr result =
      matmul(mergeAxes(x, x.getRank() - 2, 2), mergeAxes(matrix, 1, 2));
  return splitAxis(result, -1, {2, length});
}

/// `x` is [batch, part, element], and its length is the product of `factors`.
static Expr transformByFactors(Expr x, ArrayRef<Dim> factors, double sign) {
  if (factors.size() == 1)
    return transformByProduct(x, sign);
  Dim batch = x.getDim(0), length = x.getDim(2);
  Dim first = factors.front(), rest = product(factors.drop_front());
  x = transpose(view(x, {batch, x.getDim(1), first, rest}), {0, 3, 1, 2});
  x = transformByProduct(x, sign);
  x = multiply(x, getRootTable(x, rest, first, length, sign));
  x = view(transpose(x, {0, 3, 2, 1}), {batch * first, 2, rest});
  x = transformByFactors(x, factors.drop_front(), sign);
  x = transpose(view(x, {batch, first, 2, rest}), {0, 2, 3, 1});
  return view(x, {batch, 2, length});
}

/// A few factors of about one size, or none if a prime one is too large.
static Shape factorize(int64_t length) {
  SmallVector<int64_t> primes;
  int64_t rest = length;
  for (int64_t divisor = 2; divisor <= kMaxPrime; ++divisor)
    for (; rest % divisor == 0; rest /= divisor)
      primes.push_back(divisor);
  if (rest > 1)
    return {};
  SmallVector<int64_t> factors = {1};
  for (int64_t reach = kMaxFactor; reach < length; reach *= kMaxFactor)
    factors.push_back(1);
  for (int64_t prime : llvm::reverse(primes))
    *llvm::min_element(factors) *= prime;
  if (length > 1)
    llvm::erase(factors, 1);
  return Shape(ArrayRef(factors));
}

/// With 2jk = j^2 + k^2 - (k - j)^2, the sum over j is a convolution.
static Expr transformByConvolution(Expr x, double sign) {
  Builder &builder = x.getBuilder();
  DType type = x.getDType();
  Dim length = x.getDim(2), side;
  if (std::optional<int64_t> known = length.asConstant()) {
    side = int64_t(std::cbrt(2 * double(*known))) + 1;
  } else {
    Expr least = convert(builder.size(2 * length), DType::F64);
    side =
        builder.bindSize(convert(apply<PowOp>(least, 1.0 / 3), DType::I64) + 1);
  }
  Shape factors(3, side);
  Dim padded = product(factors);
  Expr place = iota(builder, padded);
  Expr distance = apply<MinOp>(place, padded - place);
  Expr chirp = getRoots(distance * distance, 2 * length, sign, type);
  Expr filter = getRoots(distance * distance, 2 * length, -sign, type);
  filter = transformByFactors(unsqueeze(filter, 0), factors, -1) / padded;

  x = multiply(where(place < length, lookUp(x, place, 2), 0), chirp);
  x = multiply(transformByFactors(x, factors, -1), filter);
  x = multiply(transformByFactors(x, factors, 1), chirp);
  return lookUp(x, iota(builder, length), 2);
}

Expr build::fourierTransform(Expr x, bool inverse) {
  Shape shape(x.getShape());
  Dim length = shape.back();
  shape.end()[-2] = 2;
  x = mergeAxes(x, 0, x.getRank() - 2);
  double sign = inverse ? 1 : -1;
  Shape factors =
      length.isConstant() ? factorize(length.getConstantTerm()) : Shape();
  x = factors.empty() ? transformByConvolution(x, sign)
                      : transformByFactors(x, factors, sign);
  return view(inverse ? x / length : x, shape);
}
