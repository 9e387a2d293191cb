//===- Inputs.cpp - An entry's inputs, from declarations and flags --------===//

#include "kiln/Builder/Inputs.h"

#include "kiln/Weights/Coerce.h"

#include "llvm/ADT/SetVector.h"

using namespace kiln;
using namespace kiln::build;

Dim build::getAxisSymbol(StringRef input, int64_t axis) {
  return Dim::symbol((input + "." + Twine(axis)).str());
}

/// Whether two shapes have one rank, and agree wherever both are fixed.
static bool areCompatible(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Dim x, Dim y) {
    return x == y || !x.isConstant() || !y.isConstant();
  });
}

Tensor build::fitToDeclaration(const Tensor &value,
                               const Declaration &declaration,
                               const Twine &what) {
  if (declaration.shape &&
      !areCompatible(*declaration.shape, Shape(value.getShape())))
    fail(what, " has shape ", value.getShape(), ", but the model needs ",
         *declaration.shape);
  Expected<Tensor> fitted =
      coerce(value, declaration.type.value_or(value.getDType()));
  if (!fitted)
    fail(what, " ", llvm::toString(fitted.takeError()));
  return *fitted;
}

static SmallVector<std::string> getSymbols(ArrayRef<Declaration> inputs) {
  llvm::SetVector<StringRef> symbols;
  for (const Declaration &input : inputs)
    for (Dim size : input.shape.value_or(Shape()))
      if (std::optional<StringRef> symbol = size.asSymbol())
        symbols.insert(*symbol);
  return {symbols.begin(), symbols.end()};
}

static const Tensor *findSample(const ImportOptions &options,
                                const std::string &name) {
  if (!options.samples || !options.samples->contains(name))
    return nullptr;
  return &options.samples->at(name);
}

/// Fills in from `--shape` and the sample what the model does not declare.
static Shape completeShape(const Declaration &input,
                           const ImportOptions &options) {
  if (auto it = options.shapes.find(input.name); it != options.shapes.end()) {
    Shape shape = it->second;
    if (input.shape && !areCompatible(*input.shape, shape))
      fail("--shape gives input '", input.name, "' the shape ", shape,
           ", but the model declares ", *input.shape);
    return shape;
  }
  if (input.shape)
    return *input.shape;
  const Tensor *sample = findSample(options, input.name);
  if (!sample)
    fail("input '", input.name, "' declares no shape; give one, as in --shape ",
         input.name, "=batch,3");
  Shape shape;
  for (int64_t axis : llvm::seq(sample->getRank()))
    shape.push_back(getAxisSymbol(input.name, axis));
  return shape;
}

static void applyDimFlags(MutableArrayRef<Declaration> inputs,
                          const ImportOptions &options) {
  SmallVector<std::string> symbols = getSymbols(inputs);
  std::map<std::string, Dim> unused = options.dims;
  for (Declaration &input : inputs)
    for (int64_t axis : llvm::seq(std::ssize(*input.shape))) {
      Dim &size = (*input.shape)[axis];
      Dim declared = size;
      // INPUT.AXIS comes last, so that it can single out one use of a name.
      for (Dim key : {declared, getAxisSymbol(input.name, axis)}) {
        auto it = options.dims.find(key.asSymbol().value_or("").str());
        if (it == options.dims.end())
          continue;
        if (declared.isConstant() && it->second != declared)
          fail("--dim ", it->first, ": that axis has the fixed size ",
               declared);
        size = it->second;
        unused.erase(it->first);
      }
    }
  if (!unused.empty())
    fail("--dim names '", unused.begin()->first,
         "', which is not an open dimension; the model has ",
         listNames(symbols));
}

/// The size that the samples give each open dimension.
static llvm::StringMap<int64_t> measureSamples(ArrayRef<Declaration> inputs,
                                               const ImportOptions &options) {
  llvm::StringMap<int64_t> sizes;
  llvm::StringMap<StringRef> firstUse;
  for (const Declaration &input : inputs) {
    const Tensor *sample = findSample(options, input.name);
    if (!sample)
      continue;
    for (auto [axis, size, actual] :
         llvm::enumerate(*input.shape, sample->getShape())) {
      std::optional<StringRef> symbol = size.asSymbol();
      if (!symbol)
        continue;
      firstUse.try_emplace(*symbol, input.name);
      if (sizes.try_emplace(*symbol, actual).first->second != actual)
        fail("input '", input.name, "' has shape ", sample->getShape(),
             ", where the dimension '", *symbol, "' is ", actual,
             ", but that is ", sizes[*symbol], " in input '", firstUse[*symbol],
             "'; if they may differ, rename one with --dim ", input.name, ".",
             axis, "=NAME");
    }
  }
  return sizes;
}

static void requireBounds(Builder &builder, ArrayRef<Declaration> inputs,
                          const ImportOptions &options,
                          function_ref<Dim(Dim)> resolve) {
  SmallVector<std::string> symbols = getSymbols(inputs);
  builder.setNode("--max-dim");
  for (const auto &[name, bound] : options.maxDims) {
    auto fixed = options.dims.find(name);
    bool isFixed = fixed != options.dims.end() && fixed->second.isConstant();
    if (!isFixed && !llvm::is_contained(symbols, name))
      fail("--max-dim names '", name,
           "', which is not an open dimension; the model has ",
           listNames(symbols));
    Dim size = isFixed ? fixed->second : resolve(Dim::symbol(name));
    builder.requireAtMost(size, bound,
                          Message("the dimension '", name, "' is ", size,
                                  ", but --max-dim allows at most ", bound));
  }
}

SmallVector<Expr> build::addInputs(Builder &builder,
                                   ArrayRef<Declaration> declarations,
                                   const ImportOptions &options) {
  SmallVector<Declaration, 0> inputs(declarations);
  SmallVector<std::string> names, missing;
  for (const Declaration &input : inputs) {
    names.push_back(input.name);
    if (options.samples && !findSample(options, input.name))
      missing.push_back(input.name);
  }
  if (!missing.empty())
    fail("no value is given for ", missing.size() == 1 ? "input " : "inputs ",
         listNames(missing), "; add --input ", missing.front(), "=FILE.npy");
  for (const auto &[name, shape] : options.shapes)
    if (!llvm::is_contained(names, name))
      fail("--shape names '", name, "', which is not an input; the model has ",
           listNames(names));

  for (Declaration &input : inputs)
    input.shape = completeShape(input, options);
  applyDimFlags(inputs, options);

  SmallVector<std::optional<Tensor>, 0> samples;
  for (Declaration &input : inputs) {
    std::optional<Tensor> &sample = samples.emplace_back();
    if (const Tensor *given = findSample(options, input.name)) {
      sample = fitToDeclaration(*given, input, "input '" + input.name + "'");
      input.type = sample->getDType();
    }
    if (!input.type)
      fail("input '", input.name, "' declares no element type");
  }
  llvm::StringMap<int64_t> sizes = measureSamples(inputs, options);
  auto resolve = [&](Dim size) {
    auto it = sizes.find(size.asSymbol().value_or(""));
    return options.specialize && it != sizes.end() ? Dim(it->second) : size;
  };

  SmallVector<Expr> arguments;
  for (auto [input, sample] : llvm::zip(inputs, samples)) {
    try {
      arguments.push_back(builder.addInput(
          input.name, *input.type, llvm::map_to_vector(*input.shape, resolve),
          options.specialize ? sample : std::nullopt));
    } catch (const BuildError &error) {
      fail("input '", input.name, "': ", error.what());
    }
  }
  requireBounds(builder, inputs, options, resolve);
  return arguments;
}
