//===- Header.cpp - The C header of a compiled model ----------------------===//

#include "kiln/Emit/Interface.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Path.h"

using namespace kiln;

static bool isIdentifierCharacter(char c) {
  return llvm::isAlnum(c) || c == '_';
}

std::string kiln::getDefaultModelName(StringRef path) {
  std::string name;
  for (char c : llvm::sys::path::stem(path))
    if ((c & 0xC0) != 0x80) // A character of several bytes makes one '_'.
      name += isIdentifierCharacter(c) ? c : '_';
  if (name.empty())
    return "model";
  return llvm::isDigit(name[0]) ? "_" + name : name;
}

Error kiln::checkModelName(StringRef name) {
  if (name.empty() || llvm::isDigit(name[0]) ||
      !llvm::all_of(name, isIdentifierCharacter))
    return makeError("--name " + quote(name) +
                     " is not a C identifier; use letters, digits and '_', "
                     "and do not start with a digit");
  if (name == "kiln" || name.starts_with("kiln_"))
    return makeError("the name " + quote(name) +
                     " is reserved, since the runtime's symbols start with "
                     "kiln_; choose another with --name");
  return Error::success();
}

StringRef kiln::getCType(DType type) {
  // In the order of DType.
  static constexpr llvm::StringLiteral names[] = {
      "uint8_t",  "int8_t",   "int16_t",  "int32_t",  "int64_t",
      "uint8_t",  "uint16_t", "uint32_t", "uint64_t", "uint16_t",
      "uint16_t", "float",    "double"};
  return names[static_cast<int>(type) - static_cast<int>(DType::Bool)];
}

std::string kiln::escapeForComment(StringRef text) {
  std::string result;
  char previous = ' ';
  for (char c : escapeUnprintable(text)) {
    if (llvm::is_contained({"*/", "/*", "??"}, std::string{previous, c}))
      result += '\\';
    result += previous = c;
  }
  return result;
}

namespace {
struct Parameter {
  std::string type, name, description;
};

class ParameterList {
public:
  explicit ParameterList(const Signature &entry);
  ArrayRef<Parameter> get() const { return parameters; }

private:
  const std::string &add(const Twine &type, StringRef prefix, StringRef source,
                         const Twine &description);
  std::string describe(const TensorSpec &tensor) const;

  SmallVector<Parameter> parameters;
  llvm::StringSet<> taken;
  llvm::StringMap<std::string> dimParameters;
};
} // namespace

/// The prefix keeps a name clear of every keyword and standard macro, and C++
/// reserves names with two underscores in a row, so runs of them are merged.
const std::string &ParameterList::add(const Twine &type, StringRef prefix,
                                      StringRef source,
                                      const Twine &description) {
  constexpr size_t kMaxLength = 40;
  std::string stem = (prefix + "_").str();
  for (char c : source.take_back(kMaxLength))
    if (llvm::isAlnum(c) || stem.back() != '_')
      stem += llvm::isAlnum(c) ? c : '_';
  if (stem.back() == '_')
    stem.pop_back();
  std::string name = stem;
  for (int number = 2; !taken.insert(name).second; ++number)
    name = stem + "_" + std::to_string(number);
  parameters.push_back({type.str(), name, description.str()});
  return parameters.back().name;
}

std::string ParameterList::describe(const TensorSpec &tensor) const {
  SmallVector<std::string> sizes;
  for (Dim size : tensor.shape) {
    bool isKnown = true;
    size = size.replace([&](Dim atom) -> std::optional<Dim> {
      std::optional<StringRef> symbol = atom.asSymbol();
      if (symbol && dimParameters.contains(*symbol))
        return Dim::symbol(dimParameters.lookup(*symbol));
      isKnown &= !symbol;
      return std::nullopt;
    });
    sizes.push_back(isKnown ? size.str() : "?");
  }
  return getName(tensor.type).str() + "[" + llvm::join(sizes, ", ") + "], " +
         quote(tensor.name);
}

ParameterList::ParameterList(const Signature &entry) {
  parameters.push_back({"kiln_instance *", "instance", "from kiln_create"});
  for (const std::string &dim : entry.dims)
    dimParameters[dim] =
        add("int64_t ", "dim", dim, "open dimension " + quote(dim));
  for (const TensorSpec &input : entry.inputs)
    add("const " + getCType(input.type) + " *", "in", input.name,
        describe(input));
  for (const TensorSpec &output : entry.outputs)
    add(getCType(output.type) + " *", "out", output.name,
        describe(output) +
            (isSizedByData(entry, output)
                 ? "; sized by data, so pass NULL and use kiln_output"
                 : ""));
}

static void declareEntry(StringRef model, const Signature &entry,
                         raw_ostream &os) {
  ParameterList parameters(entry);
  size_t width = 0;
  for (const Parameter &parameter : parameters.get())
    width = std::max(width, parameter.name.size());

  os << "/* Returns KILN_OK, or a status that kiln_error() explains.\n *\n";
  for (const Parameter &parameter : parameters.get())
    os << " *   " << llvm::left_justify(parameter.name, width) << "  "
       << escapeForComment(parameter.description) << '\n';
  os << " */\nint " << model << '_' << entry.name << "(\n";
  llvm::ListSeparator separator(",\n");
  for (const Parameter &parameter : parameters.get())
    os << separator << "    " << parameter.type << parameter.name;
  os << ");\n\n";
}

void kiln::writeHeader(StringRef name, ArrayRef<Signature> entries,
                       const Target &target, raw_ostream &os) {
  std::string guard = ("KILN_MODEL_" + name + "_H").str();
  os << "/* The model " << name << ", compiled by kiln for "
     << escapeForComment(target.triple) << R"(. Do not edit.
 *
 * A tensor is a dense row-major buffer that the caller owns, and outputs
 * overlap nothing. kiln_output_shape sizes an output before a call. One passed
 * as NULL stays in the instance, where kiln_output finds it.
 */

#ifndef )"
     << guard << "\n#define " << guard << R"(

#include <kiln/runtime.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What kiln_create makes an instance of. */
extern const kiln_model )"
     << name << kDescriptorSuffix << ";\n\n";
  for (const Signature &entry : entries)
    declareEntry(name, entry, os);
  os << "#ifdef __cplusplus\n}\n#endif\n\n#endif /* " << guard << " */\n";
}
