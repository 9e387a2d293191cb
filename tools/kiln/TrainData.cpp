//===- TrainData.cpp - The data that kiln train's flags name --------------===//

#include "TrainData.h"

#include "Options.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/DataFiles.h"

#include "llvm/Support/FileSystem.h"

using namespace kiln;
namespace fs = llvm::sys::fs;

namespace {
/// The arrays of one file.
struct Source {
  /// Reads FILE, or just one array of an archive if `word` is FILE:KEY.
  static Expected<Source> read(Flag flag, StringRef word);

  /// The array `name`, or else the only one.
  Expected<Column> take(const std::string &name) const;

  NamedTensors arrays;
  std::string title;
};

using Columns = std::map<std::string, Column>;
} // namespace

static Error lacks(const Source &source, StringRef name) {
  return makeError(
      source.title + " has no array " + quote(name) + "; choose one of " +
      quoteAll(llvm::to_vector(llvm::make_first_range(source.arrays))) +
      " with FILE:KEY");
}

Expected<Source> Source::read(Flag flag, StringRef word) {
  auto [path, key] = word.rsplit(':');
  if (fs::exists(word) || !fs::exists(path))
    std::tie(path, key) = std::pair(word, "");
  Source source = {{}, (getSpelling(flag) + " " + quote(word)).str()};
  if (Error error = readDataFile(path).moveInto(source.arrays))
    return withSubject(getSpelling(flag) + ":", std::move(error));
  if (!key.empty() && !source.arrays.contains(key.str()))
    return lacks(source, key);
  if (!key.empty())
    source.arrays = {{"", source.arrays[key.str()]}};
  return source;
}

Expected<Column> Source::take(const std::string &name) const {
  if (arrays.contains(name))
    return Column{quote(name) + " of " + title, arrays.at(name)};
  if (arrays.size() == 1)
    return Column{title, arrays.begin()->second};
  return lacks(*this, name);
}

/// Reads one value of `flag`: NAME=FILE, or a FILE that says which inputs it is
/// for, or can be for only one.
static Error readInputs(Flag flag, StringRef word, ArrayRef<TensorSpec> inputs,
                        Columns &columns) {
  SmallVector<std::string> names;
  StringRef file = word;
  SmallVector<Assignment> choices = getAssignments(word);
  for (Assignment choice : choices) {
    if (!llvm::errorToBool(
            findTensor(inputs, choice.name, "input").takeError())) {
      names = {choice.name.str()};
      file = choice.value;
    }
  }
  if (names.empty() && !choices.empty() && !fs::exists(word))
    return findTensor(inputs, choices.front().name, "input").takeError();
  Expected<Source> source = Source::read(flag, file);
  if (!source)
    return source.takeError();

  if (names.empty())
    for (const TensorSpec &input : inputs)
      if (inputs.size() == 1 || source->arrays.contains(input.name))
        names.push_back(input.name);
  if (names.empty())
    return badValue(flag, word, "say which input it is for, with NAME=FILE");
  for (const std::string &name : names) {
    if (columns.contains(name))
      return badValue(flag, name, "it is given twice");
    if (Error error = source->take(name).moveInto(columns[name]))
      return error;
  }
  return Error::success();
}

static Expected<Column> readLabels(const CommandLine &line, Flag flag) {
  if (!line.has(flag))
    return makeError("the loss needs labels; give them with " +
                     getSpelling(flag) + " FILE");
  Expected<Source> source = Source::read(flag, line.get(flag));
  if (!source)
    return source.takeError();
  return source->take("labels");
}

Expected<Dataset> kiln::readDataset(const CommandLine &line, Flag data,
                                    Flag labels, ArrayRef<TensorSpec> inputs,
                                    bool hasLabels) {
  constexpr int kWhite = 255;
  Expected<int> white = getCount(line, Flag::PixelMax);
  if (!white)
    return white.takeError();
  if (!hasLabels && line.has(labels))
    return makeError(getSpelling(labels) +
                     " does not apply to a loss that is a "
                     "tensor of the model; give each input with " +
                     getSpelling(data));

  ArrayRef<TensorSpec> own = inputs.drop_back(hasLabels);
  Columns named;
  for (StringRef word : line.getAll(data))
    if (Error error = readInputs(data, word, own, named))
      return error;
  SmallVector<Column, 0> columns;
  for (const TensorSpec &input : own) {
    if (!named.contains(input.name))
      return makeError("input " + quote(input.name) +
                       " has no data; give it with " + getSpelling(data) +
                       " NAME=FILE, or fix it with --const");
    columns.push_back(named[input.name]);
  }
  if (hasLabels)
    if (Error error = readLabels(line, labels).moveInto(columns.emplace_back()))
      return error;

  // Bytes are pixels, but among labels only where each row is a picture.
  for (auto [i, column, input] : llvm::enumerate(columns, inputs))
    if (column.values.getDType() == DType::U8 && isFloat(input.type) &&
        (i < own.size() || column.values.getRank() > 2))
      column.divisor = static_cast<float>(*white ? *white : kWhite);
  return Dataset::create(inputs, std::move(columns));
}
