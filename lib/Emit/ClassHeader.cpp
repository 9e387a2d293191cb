//===- ClassHeader.cpp - A C++ class with tfcompile's accessors -----------===//

#include "kiln/Emit/ClassHeader.h"

#include "kiln/Emit/Interface.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace kiln;
using llvm::formatv;
using Buffer = ClassSpec::Buffer;

static bool isWord(StringRef name) {
  return llvm::all_of(name,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

static SmallVector<StringRef> splitClassName(StringRef name) {
  name.consume_front("::");
  return llvm::to_vector(llvm::split(name, "::"));
}

Error kiln::checkClassNames(const ClassSpec &spec) {
  for (StringRef part : splitClassName(spec.className))
    if (part.empty() || llvm::isDigit(part[0]) || !isWord(part))
      return makeError("--cpp_class " + quote(spec.className) +
                       " is not the name of a C++ class, such as foo::MatMul");
  for (ArrayRef<Buffer> buffers : {ArrayRef(spec.feeds), ArrayRef(spec.fetches),
                                   ArrayRef(spec.variables)}) {
    llvm::StringSet<> methods;
    for (const Buffer &buffer : buffers) {
      std::string what =
          "the name " + quote(buffer.name) + " of " + quote(buffer.tensor);
      if (!isWord(buffer.name))
        return makeError(what + " cannot be part of a C++ identifier; give "
                                "another `name` in the config");
      for (const char *suffix : {"", "_data", "_size", "_count"})
        if (!buffer.name.empty() &&
            !methods.insert(buffer.name + suffix).second)
          return makeError(what + " would give two accessors one name; give "
                                  "another `name` in the config");
    }
  }
  return Error::success();
}

/// `text` as a string literal. Octal escapes, unlike others, have a fixed
/// length.
static std::string getLiteral(StringRef text) {
  std::string literal = "\"";
  for (uint8_t c : text.bytes())
    if (llvm::isPrint(c) && !StringRef("\"\\?").contains(c))
      literal += char(c);
    else
      literal +=
          {'\\', char('0' + c / 64), char('0' + c / 8 % 8), char('0' + c % 8)};
  return literal + '"';
}

/// Writes the methods called `stem` for the buffer that `source` gives.
static void writeAccessors(const Buffer &buffer, StringRef stem,
                           StringRef source, raw_ostream &os) {
  StringRef element =
      buffer.type == DType::Bool ? "bool" : getCType(buffer.type);
  SmallVector<std::string> parameters;
  std::string offset = "0";
  for (auto [axis, size] : llvm::enumerate(buffer.shape)) {
    parameters.push_back(formatv("size_t dim{0}", axis));
    offset = axis == 0
                 ? "dim0"
                 : formatv("({0}) * {1} + dim{2}", offset, size, axis).str();
  }
  // tfcompile's accessor for a vector of one element takes no index.
  if (buffer.shape == SmallVector<int64_t>{1})
    parameters[0] += " = 0";
  for (StringRef qualifier : {"", "const "}) {
    if (qualifier.empty() && buffer.isReadOnly)
      continue;
    os << formatv("  {0}{1} *{2}_data() {0}{{ return static_cast<{0}{1} "
                  "*>({3}); }\n",
                  qualifier, element, stem, source)
       << formatv("  {0}{1} &{2}({3}) {0}{{ return {2}_data()[{4}]; }\n",
                  qualifier, element, stem, llvm::join(parameters, ", "),
                  offset);
  }
  int64_t count = llvm::product_of(buffer.shape);
  StringRef counter =
      count * getByteSize(buffer.type) > INT32_MAX ? "int64_t" : "int";
  os << formatv("  {0} {1}_size() const {{ return {2}; }\n", counter, stem,
                count * getByteSize(buffer.type))
     << formatv("  {0} {1}_count() const {{ return {2}; }\n", counter, stem,
                count);
}

static void writeComment(const Buffer &buffer, raw_ostream &os) {
  os << "\n  /* " << escapeForComment(quote(buffer.tensor)) << ": "
     << describeTensor(buffer.type, buffer.shape) << " */\n";
}

/// The stems of the accessors by position and by name.
static SmallVector<std::string> getStems(StringRef prefix, size_t index,
                                         const Buffer &buffer) {
  SmallVector<std::string> stems = {(prefix + Twine(index)).str()};
  if (!buffer.name.empty())
    stems.push_back((prefix + "_" + buffer.name).str());
  return stems;
}

static void writeAllAccessors(const ClassSpec &spec, raw_ostream &os) {
  auto writeArgument = [&](const Buffer &buffer, StringRef stem, size_t index,
                           bool takesConst) {
    os << formatv(
        "  void set_{0}_data({1}void *data) {{ set_arg_data({2}, data); }\n",
        stem, takesConst ? "const " : "", index);
    writeAccessors(buffer, stem, formatv("arg_data({0})", index).str(), os);
  };
  for (auto [i, feed] : llvm::enumerate(spec.feeds)) {
    writeComment(feed, os);
    for (const std::string &stem : getStems("arg", i, feed))
      writeArgument(feed, stem, i, /*takesConst=*/true);
  }
  for (auto [i, fetch] : llvm::enumerate(spec.fetches)) {
    writeComment(fetch, os);
    for (const std::string &stem : getStems("result", i, fetch))
      writeAccessors(fetch, stem, formatv("result_data({0})", i).str(), os);
  }
  for (auto [i, variable] : llvm::enumerate(spec.variables)) {
    writeComment(variable, os);
    writeArgument(variable, "var_" + variable.name, spec.feeds.size() + i,
                  variable.isReadOnly);
  }
}

static void writeTable(StringRef name, ArrayRef<Buffer> buffers,
                       raw_ostream &os) {
  // The last row keeps the array from being empty.
  os << "    static const ::kiln::CompiledFunction::Buffer " << name
     << "[] = {\n";
  for (const Buffer &buffer : buffers)
    os << formatv("        {{{0}, {1}, {2}, {3}, {4}},\n",
                  getLiteral(buffer.name), getLiteral(buffer.tensor),
                  getByteSize(buffer.type) * llvm::product_of(buffer.shape),
                  buffer.position, buffer.isReadOnly);
  os << "        {}};\n";
}

void kiln::writeClassHeader(const ClassSpec &spec, raw_ostream &os) {
  SmallVector<StringRef> namespaces = splitClassName(spec.className);
  StringRef name = namespaces.pop_back_val();
  size_t written = llvm::count_if(
      spec.variables, [](const Buffer &buffer) { return !buffer.isReadOnly; });
  os << formatv(R"(/* Written by `kiln tfcompile`. Do not edit.
 *
 * Fill the arguments and variables, call Run(), and read the results. Buffers
 * are row-major, and indices are not checked. <kiln/tfcompile.h> has the rest.
 */

#ifndef KILN_CLASS_{0}_H
#define KILN_CLASS_{0}_H

#include <kiln/tfcompile.h>

extern "C" const kiln_model {0}{1};

)",
                spec.modelName, kDescriptorSuffix);
  for (StringRef space : namespaces)
    os << "namespace " << space << " {\n";
  os << formatv(R"(
class {0} final : public ::kiln::CompiledFunction {{
public:
  static constexpr size_t kNumArgs = {1};
  static constexpr size_t kNumResults = {2};
  static constexpr size_t kNumVariables = {3};

  {0}(AllocMode mode = AllocMode::ARGS_VARIABLES_RESULTS_PROFILES_AND_TEMPS)
      : ::kiln::CompiledFunction(StaticData(), mode) {{}

  static int64_t ArgSize(int index) {{ return StaticData().args[index].size; }
)",
                name, spec.feeds.size() + spec.variables.size(),
                spec.fetches.size() + written, spec.variables.size());
  writeAllAccessors(spec, os);

  os << "\n  static const ::kiln::CompiledFunction::Layout &StaticData() {\n";
  SmallVector<Buffer, 0> arguments = spec.feeds;
  llvm::append_range(arguments, spec.variables);
  writeTable("args", arguments, os);
  writeTable("fetches", spec.fetches, os);
  os << formatv(
      "    static const ::kiln::CompiledFunction::Layout layout = {{\n"
      "        &{0}{1}, args, fetches, {2}, {3}, {4}};\n"
      "    return layout;\n  }\n};\n\n",
      spec.modelName, kDescriptorSuffix, spec.feeds.size(),
      spec.variables.size(), spec.fetches.size());
  for (StringRef space : llvm::reverse(namespaces))
    os << "} // namespace " << space << '\n';
  os << "\n#endif\n";
}
