//===- Dataset.cpp - Examples to train on ---------------------------------===//

#include "kiln/Driver/Dataset.h"

#include "kiln/Support/MappedPages.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

#include <cmath>
#include <numeric>

using namespace kiln;
using Sizes = SmallVector<int64_t>;

/// A column above this size is let go of as it is read. The system would take
/// the pages back by itself, but job schedulers count them against a limit.
static constexpr int64_t kResidentBytes = 64 << 20;

static int64_t getRowLength(const Tensor &values) {
  return values.getNumElements() / values.getShape().front();
}

/// The shape that a row of the shape `given` takes for the model. Axes of size
/// 1 may come and go, and either side may be flat. Other shapes of as many
/// elements more likely have their axes in another order.
static std::optional<Sizes> fitRow(ArrayRef<int64_t> given,
                                   ArrayRef<Dim> wanted) {
  auto matches = [](int64_t size, Dim dim) {
    return !dim.isConstant() || dim == size;
  };
  if (llvm::equal(given, wanted, matches))
    return Sizes(given);

  Sizes proper =
      llvm::filter_to_vector(given, [](int64_t n) { return n != 1; });
  Shape properWanted;
  llvm::copy_if(wanted, std::back_inserter(properWanted),
                [](Dim dim) { return dim != 1; });
  if (llvm::equal(proper, properWanted, matches)) {
    const int64_t *next = proper.begin();
    return llvm::map_to_vector(wanted,
                               [&](Dim dim) { return dim == 1 ? 1 : *next++; });
  }
  auto sizes = asConstants(wanted);
  if (sizes && (proper.size() == 1 || properWanted.size() == 1) &&
      getCheckedByteSize(DType::U8, given) ==
          getCheckedByteSize(DType::U8, *sizes))
    return Sizes(*sizes);
  return std::nullopt;
}

/// Refuses a value that is not a whole number from `lowest` to below `limit`.
static Error checkRange(const Column &column, double lowest, double limit,
                        const Twine &complaint) {
  const Tensor &values = column.values;
  for (int64_t i = 0; i < values.getNumElements(); ++i)
    if (double x = values.getAsDouble(i);
        !(x >= lowest && x < limit && x == std::floor(x)))
      return makeError(column.source + ": row " +
                       Twine(i / getRowLength(values)) + " holds " +
                       (x == std::floor(x) ? llvm::formatv("{0:f0}", x).str()
                                           : llvm::formatv("{0:f6}", x).str()) +
                       ", which " + complaint);
  return Error::success();
}

static Error checkType(const Column &column, DType type) {
  DType given = column.values.getDType();
  if (given == type || isFloat(type) ||
      (type == DType::I64 && !isFloat(given) && given != DType::U64))
    return Error::success();
  int bits = type == DType::Bool ? 1 : static_cast<int>(8 * getByteSize(type));
  double limit = std::ldexp(1, bits - isSignedInteger(type));
  return checkRange(column, isSignedInteger(type) ? -limit : 0, limit,
                    "does not fit the " + getName(type) +
                        " that the model needs");
}

static Error fitColumn(Column &column, const TensorSpec &input) {
  ArrayRef<int64_t> shape = column.values.getShape();
  if (shape.empty() || shape.front() == 0)
    return makeError(column.source + " has no rows: its shape is " +
                     toString(Shape(shape)));
  std::optional<Sizes> fitted =
      fitRow(shape.drop_front(), ArrayRef(input.shape).drop_front());
  if (!fitted)
    return makeError(column.source + " has shape " + toString(Shape(shape)) +
                     ", but a batch of the model's is " + getName(input.type) +
                     toString(input.shape) +
                     "; they must agree after the first axis");
  fitted->insert(fitted->begin(), shape.front());
  column.values = column.values.reshape(*fitted);
  return checkType(column, input.type);
}

Expected<Dataset> Dataset::create(ArrayRef<TensorSpec> inputs,
                                  SmallVector<Column, 0> columns) {
  Dataset data;
  data.columns = std::move(columns);
  for (auto [column, input] : llvm::zip_equal(data.columns, inputs)) {
    if (Error error = fitColumn(column, input))
      return error;
    if (int64_t rows = column.values.getShape().front(); rows != data.size())
      return makeError("the lengths differ: " + data.columns.front().source +
                       " has " + Twine(data.size()) + " rows, but " +
                       column.source + " has " + Twine(rows));
    data.types.push_back(input.type);
  }
  return data;
}

Error Dataset::checkClasses(int64_t classes) const {
  return checkRange(columns.back(), 0, static_cast<double>(classes),
                    "is out of range: the model has " + Twine(classes) +
                        " classes, so a label is from 0 to " +
                        Twine(classes - 1));
}

/// Copies `count` elements of `column` at `from` to `batch` at `to`.
static void copyElements(const Column &column, int64_t from, int64_t count,
                         Tensor &batch, int64_t to) {
  const Tensor &values = column.values;
  if (values.getDType() == batch.getDType()) {
    int64_t width = getByteSize(batch.getDType());
    llvm::copy(values.getBytes().slice(from * width, count * width),
               batch.getMutableBytes().begin() + to * width);
  } else if (values.getDType() == DType::U8 && batch.getDType() == DType::F32) {
    llvm::transform(
        values.getValues<uint8_t>().slice(from, count),
        batch.getMutableValues<float>().begin() + to,
        [divisor = column.divisor](float x) { return x / divisor; });
  } else if (isFloat(values.getDType()) || isFloat(batch.getDType())) {
    for (int64_t i = 0; i < count; ++i)
      batch.setFromDouble(to + i,
                          values.getAsDouble(from + i) / column.divisor);
  } else {
    for (int64_t i = 0; i < count; ++i)
      batch.setFromInteger(to + i, values.getAsInteger(from + i));
  }
}

SmallVector<Tensor, 0> Dataset::gather(ArrayRef<int64_t> rows) const {
  SmallVector<Tensor, 0> batch;
  for (auto [column, type] : llvm::zip_equal(columns, types)) {
    Sizes shape(column.values.getShape());
    shape.front() = static_cast<int64_t>(rows.size());
    Tensor &tensor = batch.emplace_back(type, shape);
    int64_t length = getRowLength(column.values);
    for (int64_t i = 0; i < shape.front(); ++i)
      copyElements(column, rows[i] * length, length, tensor, i * length);

    // The system maps this much around each page that is touched.
    constexpr int64_t kNeighborhood = 64 << 10;
    if (std::ssize(column.values.getBytes()) > kResidentBytes)
      noteMemoryUse(
          shape.front() *
          (length * getByteSize(column.values.getDType()) + kNeighborhood));
  }
  return batch;
}

std::string Dataset::hash(size_t column) const {
  const Tensor &values = columns[column].values;
  std::string digests =
      std::to_string(static_cast<int>(columns[column].divisor));
  for (StringRef rest(values.getBytes().data(), values.getBytes().size());
       !rest.empty(); rest = rest.substr(kResidentBytes)) {
    StringRef part = rest.take_front(kResidentBytes);
    digests += llvm::utohexstr(llvm::xxh3_64bits(part));
    noteMemoryUse(part.size());
  }
  return describeTensor(values.getDType(), values.getShape()) + " " +
         llvm::utohexstr(llvm::xxh3_64bits(digests));
}

Expected<Arguments> kiln::bindBatch(const Signature &entry,
                                    ArrayRef<Tensor> batch) {
  Arguments arguments;
  DimBinder binder;
  for (auto [input, value] : llvm::zip_first(entry.inputs, batch))
    if (Error error =
            binder.bind(input, value).moveInto(arguments.inputs.emplace_back()))
      return error;
  for (const std::string &dim : entry.dims)
    arguments.dims.push_back(binder.getSizes().at(dim).getConstantTerm());
  return arguments;
}

/// The output function of SplitMix64.
static uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

std::vector<int64_t> kiln::shuffleRows(int64_t count, uint64_t seed,
                                       int64_t epoch) {
  constexpr uint64_t kIncrement = 0x9E3779B97F4A7C15;
  std::vector<int64_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  uint64_t state = mix(mix(seed + kIncrement) + epoch);
  for (int64_t i = count - 1; i > 0; --i)
    std::swap(rows[i], rows[mix(state += kIncrement) % (i + 1)]);
  return rows;
}
