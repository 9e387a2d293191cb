//===- CalibrationData.cpp - The samples of --calibrate, as calls ---------===//

#include "CalibrationData.h"

#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/Coerce.h"

#include <cmath>

using namespace kiln;

/// An open batch is as large as these allow, which bounds the workspace.
static constexpr int64_t kMaxBatch = 32, kMaxBytesPerCall = 4 << 20;

static Error refuseShape(const TensorSpec &input, const Tensor &array,
                         const Twine &detail = "") {
  return makeError("the array " + quote(input.name) + " has shape " +
                   toString(Shape(array.getShape())) + ", but the input is " +
                   toString(input.shape) +
                   (detail.isTriviallyEmpty()
                        ? Twine("; give a row for each sample")
                        : detail));
}

static Expected<Tensor> readArray(const TensorSpec &input,
                                  const NamedTensors &arrays) {
  auto found = arrays.find(input.name);
  if (found == arrays.end())
    return makeError("there is no array for the input " + quote(input.name) +
                     ", " + getName(input.type) + toString(input.shape) +
                     "; the archive has " +
                     quoteAll(llvm::to_vector_of<std::string>(
                         llvm::make_first_range(arrays))) +
                     "; save each input under its name");
  std::string subject = "the array " + quote(input.name);
  ArrayRef<int64_t> shape = found->second.getShape();
  if (!shape.empty() && shape.front() == 0 &&
      (shape.size() != input.shape.size() || input.shape.front() != 0))
    return makeError(subject + " is empty; give at least one sample");
  size_t rank = input.shape.size();
  if (shape.size() != rank && shape.size() != rank + 1)
    return refuseShape(input, found->second);
  for (auto [size, wanted] :
       llvm::zip(llvm::reverse(shape.drop_front(!shape.empty())),
                 llvm::reverse(input.shape)))
    if (wanted.asConstant().value_or(size) != size)
      return refuseShape(input, found->second);

  Expected<Tensor> array = coerce(found->second, input.type);
  if (!array)
    return withSubject(subject, array.takeError());
  int64_t count = isFloat(input.type) ? array->getNumElements() : 0;
  for (int64_t i = 0; i < count; ++i)
    if (double x = array->getAsDouble(i); !std::isfinite(x))
      return makeError(subject + " is not finite: it has " +
                       (std::isnan(x) ? "NaN" : "an infinity") + " in row " +
                       Twine(shape.empty() ? 0 : i / (count / shape.front())) +
                       "; leave such samples out");
  return array;
}

/// Whether a call can take some of the rows of `array` as the first axis of
/// `input`.
static bool canCut(const Signature &signature, const TensorSpec &input,
                   const Tensor &array) {
  if (input.shape.empty() || array.getRank() != std::ssize(input.shape))
    return false;
  Dim first = input.shape.front();
  if (first.isConstant())
    return first != array.getShape().front() && first != 0;
  return first.asSymbol() &&
         llvm::none_of(signature.inputs, [&](const TensorSpec &other) {
           return llvm::is_contained(
               ArrayRef(other.shape).drop_front(!other.shape.empty()), first);
         });
}

/// The first input that can be cut decides the number of samples. Others with
/// as many rows are cut with it.
Error CalibrationData::findRows(const std::map<std::string, int64_t> &bounds) {
  const TensorSpec *leader = nullptr;
  std::optional<int64_t> fixed;
  int64_t most = kMaxBatch, bytes = 0;
  for (auto [input, column] : llvm::zip_equal(signature.inputs, columns)) {
    if (!canCut(signature, input, column.values))
      continue;
    Dim first = input.shape.front();
    int64_t rows = column.values.getShape().front();
    // A lone vector of another length is a mistake, not a number of samples.
    if (input.shape.size() == 1 && first.isConstant() && first != 1 &&
        columns.size() == 1)
      return refuseShape(input, column.values);
    if (!leader) {
      leader = &input;
      samples = rows;
    }
    if (rows != samples &&
        (first.isConstant() || first == leader->shape.front()))
      return makeError("the arrays differ in their number of samples: " +
                       quote(leader->name) + " has " + Twine(samples) +
                       ", and " + quote(input.name) + " has " + Twine(rows));
    if (rows != samples)
      continue;
    column.layout = Layout::Rows;
    bytes += std::ssize(column.values.getBytes()) / rows;
    if (first.isConstant())
      fixed = first.getConstantTerm();
    else if (auto bound = bounds.find(first.asSymbol()->str());
             bound != bounds.end())
      most = std::min(most, bound->second);
  }
  isFixed = fixed || !leader;
  if (leader)
    batch = fixed.value_or(std::max<int64_t>(
        std::min(most, kMaxBytesPerCall / std::max<int64_t>(bytes, 1)), 1));
  return Error::success();
}

/// Stacks decide the number of calls, among which any rows are shared out.
Error CalibrationData::alignStacks() {
  bool hasRows = llvm::any_of(columns, [](const Column &column) {
    return column.layout == Layout::Rows;
  });
  for (auto [input, column] : llvm::zip_equal(signature.inputs, columns)) {
    if (column.values.getRank() == std::ssize(input.shape))
      continue;
    ArrayRef<int64_t> shape = column.values.getShape();
    int64_t calls = shape.front();
    if (calls == 1) {
      column.values = column.values.reshape(shape.drop_front());
      continue;
    }
    if (!hasRows)
      samples = calls;
    else if (samples % calls != 0 || (isFixed && samples != calls * batch))
      return refuseShape(input, column.values,
                         ", and " + Twine(calls) + " calls do not fit the " +
                             Twine(samples) + " samples of the other arrays");
    column.layout = Layout::Stack;
    batch = samples / calls;
    isFixed = hasRows = true;
  }
  return Error::success();
}

Expected<CalibrationData>
CalibrationData::create(const Signature &signature, const NamedTensors &arrays,
                        const std::map<std::string, int64_t> &bounds) {
  if (arrays.empty())
    return makeError("the archive is empty; save an array for each input");
  CalibrationData data;
  data.signature = signature;
  for (const TensorSpec &input : signature.inputs) {
    Expected<Tensor> array = readArray(input, arrays);
    if (!array)
      return array.takeError();
    data.columns.push_back({*array, Layout::Whole});
  }
  // One may be, as a decoder's cache is at first.
  if (!data.columns.empty() && llvm::all_of(data.columns, [](const Column &c) {
        return c.values.getNumElements() == 0;
      }))
    return makeError("the samples are empty: they have no elements");
  if (Error error = data.findRows(bounds))
    return error;
  if (Error error = data.alignStacks())
    return error;
  if (Error error = data.getCall(0, data.samples).takeError())
    return error;
  return data;
}

/// `count` rows from `first` on, going round at the end.
static Tensor takeRows(const Tensor &array, int64_t first, int64_t count) {
  SmallVector<int64_t> shape(array.getShape());
  int64_t rows = std::exchange(shape.front(), count);
  size_t bytes = array.getBytes().size() / rows;
  Tensor taken(array.getDType(), shape);
  char *next = taken.getMutableBytes().data();
  for (int64_t row : llvm::seq(first, first + count))
    next = llvm::copy(array.getBytes().slice(row % rows * bytes, bytes), next);
  return taken;
}

Expected<Arguments> CalibrationData::getCall(int64_t first, int64_t end) const {
  int64_t count = isFixed ? batch : std::min(batch, end - first);
  NamedTensors inputs;
  for (auto [input, column] : llvm::zip_equal(signature.inputs, columns)) {
    const Tensor &array = column.values;
    inputs[input.name] = column.layout == Layout::Whole ? array
                         : column.layout == Layout::Rows
                             ? takeRows(array, first, count)
                             : takeRows(array, first / batch, 1)
                                   .reshape(array.getShape().drop_front());
  }
  return bindArguments(signature, inputs);
}
