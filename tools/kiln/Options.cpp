//===- Options.cpp - The meaning of flags' values -------------------------===//

#include "Options.h"

#include "kiln/Driver/Library.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace kiln;

Error kiln::badValue(Flag flag, StringRef value, const Twine &complaint) {
  return makeError(getSpelling(flag) + " " + quote(value) + ": " + complaint);
}

SmallVector<Assignment> kiln::getAssignments(StringRef word) {
  SmallVector<Assignment> assignments;
  for (size_t at = 1; at < word.size(); ++at)
    if (word[at] == '=')
      assignments.push_back({word.take_front(at), word.drop_front(at + 1)});
  return assignments;
}

/// A number, or the name of an open dimension.
static Expected<Dim> parseSize(StringRef text) {
  int64_t size = 0;
  if (!text.getAsInteger(10, size) && size >= 0 && size <= kMaxSymbolValue)
    return Dim(size);
  if (text.empty() || llvm::isDigit(text[0]) ||
      StringRef("+-.?[(").contains(text[0]))
    return makeError(quote(text) + " is neither a whole number from 0 to 2^40 "
                                   "nor a dimension's name");
  return Dim::symbol(text);
}

static Expected<int64_t> parseBound(StringRef text) {
  std::optional<Dim> size = llvm::expectedToOptional(parseSize(text));
  if (!size || !size->isConstant())
    return makeError("the bound must be a whole number from 0 to 2^40");
  return size->getConstantTerm();
}

/// Nothing at all is the shape of a scalar.
static Expected<Shape> parseShape(StringRef text) {
  Shape shape;
  if (text.starts_with("[") && text.ends_with("]"))
    text = text.drop_front().drop_back();
  if (!text.empty())
    for (StringRef size : llvm::split(text, ','))
      if (Error error = parseSize(size.trim()).moveInto(shape.emplace_back()))
        return error;
  return shape;
}

/// Reads each NAME=VALUE of `flag`. Only a file's name can hold '=', so the
/// last one ends the NAME unless an earlier one is followed by a file.
template <typename T>
static Error parseEach(const CommandLine &line, Flag flag, StringRef form,
                       Expected<T> (*parse)(StringRef),
                       std::map<std::string, T> &values) {
  for (StringRef word : line.getAll(flag)) {
    SmallVector<Assignment> choices = getAssignments(word);
    if (choices.empty())
      return badValue(flag, word, "write it as " + form);
    Assignment chosen = choices.back();
    if constexpr (std::is_same_v<T, Tensor>) {
      auto *found = llvm::find_if(choices, [](Assignment choice) {
        return llvm::sys::fs::exists(choice.value);
      });
      chosen = found == choices.end() ? choices.front() : *found;
    }
    Expected<T> value = parse(chosen.value);
    if (!value)
      return badValue(flag, chosen.name, llvm::toString(value.takeError()));
    if (!values.emplace(chosen.name, std::move(*value)).second)
      return badValue(flag, chosen.name, "it is given twice");
  }
  return Error::success();
}

Expected<ImportOptions> kiln::getImportOptions(const CommandLine &line) {
  ImportOptions options;
  if (Error error =
          parseEach(line, Flag::Dim, "NAME=SIZE", parseSize, options.dims))
    return error;
  if (Error error = parseEach(line, Flag::MaxDim, "NAME=SIZE", parseBound,
                              options.maxDims))
    return error;
  if (Error error = parseEach(line, Flag::Shape, "NAME=SIZE,SIZE,...",
                              parseShape, options.shapes))
    return error;
  if (Error error = parseEach(line, Flag::Const, "NAME=FILE.npy", readNpy,
                              options.constants))
    return error;
  if (line.has(Flag::Weights))
    if (Error error =
            readSafetensors(line.get(Flag::Weights)).moveInto(options.weights))
      return withSubject("--weights:", std::move(error));
  return options;
}

Expected<SmallVector<std::string>> kiln::getNames(const CommandLine &line,
                                                  Flag flag) {
  SmallVector<std::string> names;
  for (StringRef name : line.getAll(flag)) {
    if (llvm::is_contained(names, name))
      return badValue(flag, name, "it is given twice");
    names.push_back(name.str());
  }
  return names;
}

Expected<NamedTensors> kiln::getFeeds(const CommandLine &line) {
  NamedTensors feeds;
  if (Error error =
          parseEach(line, Flag::Input, "NAME=FILE.npy", readNpy, feeds))
    return error;
  if (line.has(Flag::Inputs)) {
    Expected<NamedTensors> archive = readNpz(line.get(Flag::Inputs));
    if (!archive)
      return withSubject("--inputs:", archive.takeError());
    feeds.merge(*archive); // This keeps what --input gave.
  }
  return feeds;
}

static Error checkChoice(const CommandLine &line, Flag flag,
                         ArrayRef<StringRef> supported) {
  StringRef value = line.get(flag);
  if (!line.has(flag) || llvm::is_contained(supported, value))
    return Error::success();
  return badValue(flag, value,
                  "unknown value; choose " + llvm::join(supported, " or "));
}

Expected<Target> kiln::getTarget(const CommandLine &line) {
  if (Error error = checkChoice(line, Flag::Target, {"cpu", "cuda"}))
    return error;
  if (Error error = checkChoice(line, Flag::Precision,
                                {"f32", "tf32", "bf16", "f16", "int8"}))
    return error;
  Expected<Target> target =
      Target::get(line.get(Flag::Triple), line.get(Flag::CPU));
  if (!target)
    return target;
  target->allowsWinograd = !line.has(Flag::NoWinograd);
  bool allowsTF32 = line.get(Flag::Precision) == "tf32";
  if (line.get(Flag::Target) != "cuda") {
    for (Flag flag : {Flag::GPU, Flag::Place, Flag::Emulate})
      if (line.has(flag))
        return makeError(getSpelling(flag) + " needs --target cuda");
    if (allowsTF32)
      return makeError("--precision tf32 needs --target cuda");
    return target;
  }
  if (Error error = GPUTarget::get(line.get(Flag::GPU)).moveInto(target->gpu))
    return error;
  target->gpu->allowsTF32 = allowsTF32;
  target->gpu->isEmulated = line.has(Flag::Emulate);
  return target;
}

Expected<Target> kiln::getHostTarget(const CommandLine &line) {
  Expected<Target> target = getTarget(line);
  if (target && !target->isHostArchitecture())
    return badValue(Flag::Triple, line.get(Flag::Triple),
                    "this machine cannot run that code; write an .o with "
                    "`kiln compile`");
  if (target && line.has(Flag::Emulate))
    if (Error error = useEmulator())
      return error;
  return target;
}

Expected<int> kiln::getCount(const CommandLine &line, Flag flag) {
  int count = 0;
  if (line.has(flag) && (line.get(flag).getAsInteger(10, count) || count < 1))
    return badValue(flag, line.get(flag), "give a whole number from 1 up");
  return count;
}
