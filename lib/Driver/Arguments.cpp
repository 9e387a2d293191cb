//===- Arguments.cpp - Fitting a user's tensors to a signature ------------===//

#include "kiln/Driver/Arguments.h"

#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/Coerce.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringSet.h"

#include <random>

using namespace kiln;

Expected<size_t> kiln::findTensor(ArrayRef<TensorSpec> tensors, StringRef name,
                                  StringRef role) {
  for (auto [index, tensor] : llvm::enumerate(tensors))
    if (tensor.name == name)
      return index;
  auto names = llvm::map_to_vector(
      tensors, [](const TensorSpec &tensor) { return tensor.name; });
  return makeError("the model has no " + role + " " + quote(name) + "; its " +
                   role + "s are " + quoteAll(names));
}

Expected<std::string> kiln::findDim(const Signature &signature, StringRef key,
                                    StringRef flag) {
  if (llvm::is_contained(signature.dims, key))
    return key.str();
  auto [name, number] = key.rsplit('.');
  if (size_t axis = 0; !number.getAsInteger(10, axis))
    for (const TensorSpec &input : signature.inputs)
      if (input.name == name && axis < input.shape.size())
        if (std::optional<StringRef> symbol = input.shape[axis].asSymbol())
          return symbol->str();
  return makeError(flag + ": the model has no open dimension " + quote(key) +
                   "; its open dimensions are " + quoteAll(signature.dims));
}

/// A dimension in a formula among the sizes of `input` that neither `input`
/// itself nor `sizes` gives.
static std::optional<StringRef>
findUnknown(const TensorSpec &input, const std::map<std::string, Dim> &sizes) {
  SmallVector<StringRef> symbols;
  for (Dim size : input.shape)
    size.collectSymbols(symbols);
  for (StringRef symbol : symbols)
    if (!sizes.contains(symbol.str()) &&
        !llvm::is_contained(input.shape, Dim::symbol(symbol)))
      return symbol;
  return std::nullopt;
}

Expected<Tensor> DimBinder::bind(const TensorSpec &input, const Tensor &value) {
  std::string subject = "input " + quote(input.name);
  auto wrongShape = [&](const Twine &detail) {
    return makeError(subject + " has shape " +
                     toString(Shape(value.getShape())) +
                     ", but the model needs " + toString(input.shape) + detail);
  };
  if (value.getShape().size() != input.shape.size())
    return wrongShape(", of rank " + Twine(input.shape.size()));
  if (std::optional<StringRef> unknown = findUnknown(input, sizes))
    return makeError(subject + " is " + toString(input.shape) +
                     ", and the dimension " + quote(*unknown) +
                     " is open; fix it with --dim");

  for (auto [axis, wanted, size] :
       llvm::enumerate(input.shape, value.getShape())) {
    std::optional<StringRef> symbol = wanted.asSymbol();
    if (!symbol)
      continue;
    std::string source =
        ("axis " + Twine(axis) + " of input " + quote(input.name)).str();
    Dim known = sizes.try_emplace(symbol->str(), size).first->second;
    StringRef first = sources.try_emplace(symbol->str(), source).first->second;
    if (known != size)
      return makeError("the inputs disagree on dimension " + quote(*symbol) +
                       ": " + first + " has size " + known.str() + ", and " +
                       source + " has size " + Twine(size));
  }
  // A formula, as labels may have, uses the dimensions of other inputs.
  auto getSize = [&](StringRef dim) {
    return sizes.at(dim.str()).getConstantTerm();
  };
  for (auto [axis, wanted, size] :
       llvm::enumerate(input.shape, value.getShape()))
    if (wanted.evaluate(getSize) != size)
      return wrongShape("; they differ along axis " + Twine(axis));

  Expected<Tensor> coerced = coerce(value, input.type);
  if (!coerced)
    return withSubject(subject, coerced.takeError());
  return coerced;
}

Expected<Arguments> kiln::bindArguments(const Signature &signature,
                                        const NamedTensors &given) {
  llvm::StringSet<> names;
  for (const TensorSpec &input : signature.inputs)
    names.insert(input.name);
  for (const auto &[name, value] : given)
    if (!names.contains(name))
      return findTensor(signature.inputs, name, "input").takeError();

  Arguments arguments;
  arguments.inputs.resize(signature.inputs.size());
  DimBinder binder;
  // `--input` may have put a formula before the input that it depends on.
  auto waiting = llvm::to_vector(llvm::seq(signature.inputs.size()));
  for (bool mayWait = true; !waiting.empty();) {
    SmallVector<size_t> round(waiting);
    waiting.clear();
    for (size_t index : round) {
      const TensorSpec &input = signature.inputs[index];
      auto value = given.find(input.name);
      if (value == given.end())
        return makeError("input " + quote(input.name) + ", " +
                         getName(input.type) + toString(input.shape) +
                         ", is missing; give it with --input NAME=FILE.npy");
      if (mayWait && findUnknown(input, binder.getSizes()))
        waiting.push_back(index);
      else if (Error error = binder.bind(input, value->second)
                                 .moveInto(arguments.inputs[index]))
        return error;
    }
    mayWait = waiting.size() < round.size();
  }
  for (const std::string &dim : signature.dims)
    arguments.dims.push_back(binder.getSizes().at(dim).getConstantTerm());
  return arguments;
}

Expected<Arguments>
kiln::makeUpArguments(const Signature &signature,
                      const std::map<std::string, Dim> &sizes) {
  std::map<std::string, int64_t> values;
  for (const auto &[key, size] : sizes) {
    Expected<std::string> dim = findDim(signature, key, "--dim");
    if (!dim)
      return dim.takeError();
    if (size.isConstant())
      values[*dim] = size.getConstantTerm();
  }
  std::string remedy;
  for (const std::string &dim : signature.dims)
    if (!values.contains(dim))
      remedy += " --dim " + escapeUnprintable(dim) + "=N";
  if (!remedy.empty())
    return makeError("inputs cannot be made up while a dimension is open; add" +
                     remedy + ", or give inputs with --input");

  // NOLINTNEXTLINE(bugprone-random-generator-seed): timings should repeat.
  std::minstd_rand random;
  // Positive numbers keep logarithms, roots and quotients finite.
  std::uniform_real_distribution<double> fraction(0.01, 1);
  NamedTensors tensors;
  for (const TensorSpec &input : signature.inputs) {
    auto shape = llvm::map_to_vector(input.shape, [&](Dim size) {
      return size.evaluate([&](StringRef dim) { return values.at(dim.str()); });
    });
    Tensor &tensor = tensors[input.name] = Tensor(input.type, shape);
    for (int64_t i = 0; i < tensor.getNumElements(); ++i)
      tensor.setFromDouble(i, isFloat(input.type) ? fraction(random)
                                                  : fraction(random) < 0.5);
  }
  return bindArguments(signature, tensors);
}
