//===- Header.cpp - The C header of a compiled model ----------------------===//

#include "kiln/Emit/Interface.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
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
  /// No parameter hides `function`, so that a wrapper can call it.
  ParameterList(const Signature &entry, StringRef function);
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

ParameterList::ParameterList(const Signature &entry, StringRef function) {
  taken.insert(function);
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
  std::string function = (model + "_" + entry.name).str();
  ParameterList parameters(entry, function);
  size_t width = 0;
  for (const Parameter &parameter : parameters.get())
    width = std::max(width, parameter.name.size());

  os << "/* Returns KILN_OK, or a status that kiln_error() explains.\n *\n";
  for (const Parameter &parameter : parameters.get())
    os << " *   " << llvm::left_justify(parameter.name, width) << "  "
       << escapeForComment(parameter.description) << '\n';
  os << " */\nint " << function << "(\n";
  llvm::ListSeparator separator(",\n");
  for (const Parameter &parameter : parameters.get())
    os << separator << "    " << parameter.type << parameter.name;
  os << ");\n\n";
}

/// Whether a method of the class of `model` can have this name.
static bool canNameMethod(StringRef name, StringRef model) {
  // The keywords of C++, the class's own methods, and the macros that compilers
  // and the C library define.
  static constexpr llvm::StringLiteral kTaken =
      "alignas alignof and and_eq asm auto bitand bitor bool break case catch "
      "char class compl concept const consteval constexpr constinit const_cast "
      "continue contract_assert co_await co_return co_yield decltype default "
      "delete do double dynamic_cast else enum explicit export extern false "
      "float for friend goto if inline int long mutable namespace new noexcept "
      "not not_eq nullptr operator or or_eq private protected public register "
      "reinterpret_cast requires return short signed sizeof static "
      "static_assert static_cast struct switch template this thread_local "
      "throw true try typedef typeid typename typeof union unsigned using "
      "virtual void volatile while xor xor_eq "
      "get status "
      "assert errno linux NULL offsetof stderr stdin stdout unix";
  return llvm::isAlpha(name[0]) && !name.ends_with("_t") &&
         !name.starts_with_insensitive("kiln_") &&
         !name.starts_with((model + "_").str()) &&
         !llvm::is_contained(llvm::split(kTaken, ' '), name);
}

/// Each entry's own name if it can be, and else that name after "call_".
static SmallVector<std::string> nameMethods(StringRef model,
                                            ArrayRef<Signature> entries) {
  llvm::StringSet<> taken;
  for (const Signature &entry : entries)
    taken.insert_range(
        ArrayRef<std::string>{entry.name, (model + "_" + entry.name).str()});
  taken.insert((model + kDescriptorSuffix).str());
  SmallVector<std::string> methods;
  for (const Signature &entry : entries) {
    std::string &method = methods.emplace_back(entry.name);
    if (canNameMethod(method, model))
      continue;
    do
      method.insert(0, "call_");
    while (!taken.insert(method).second);
  }
  return methods;
}

static void defineMethod(StringRef model, const Signature &entry,
                         StringRef method, raw_ostream &os) {
  std::string function = (model + "_" + entry.name).str(), arguments;
  ParameterList parameters(entry, function);
  os << "\n  int " << method << '(';
  llvm::ListSeparator separator(",");
  for (const Parameter &parameter : parameters.get().drop_front()) {
    os << separator << "\n      " << parameter.type << parameter.name;
    arguments += ", " + parameter.name;
  }
  os << ") noexcept {\n    if (kiln_status_ != KILN_OK)\n"
     << "      return kiln_status_;\n    return " << function
     << "(kiln_instance_" << arguments << ");\n  }\n";
}

/// The class cannot disturb a program that does not use it: it includes
/// nothing, its other names have the runtime's prefix, and it gives way to a
/// macro that has a method's name.
static void defineClass(StringRef model, ArrayRef<Signature> entries,
                        raw_ostream &os) {
  SmallVector<std::string> methods = nameMethods(model, entries);
  os << "#if defined(__cplusplus) && __cplusplus >= 201103L && \\\n"
        "    !defined(get) && !defined(status)";
  for (const std::string &method : methods)
    os << " && !defined(" << method << ')';
  os << llvm::formatv(R"(
extern "C++" {{

/* Owns an instance. It throws nothing: if kiln_create fails, the object is
 * false, and status() and each entry's method give the reason. */
class {0} {{
public:
  {0}() noexcept : {0}(nullptr) {{}
  explicit {0}(const kiln_options *kiln_settings) noexcept
      : kiln_instance_(nullptr),
        kiln_status_(kiln_create(&{1}{2}, kiln_settings, &kiln_instance_)) {{}
  {0}({0} &&kiln_other) noexcept
      : kiln_instance_(kiln_other.kiln_instance_),
        kiln_status_(kiln_other.kiln_status_) {{
    kiln_other.kiln_instance_ = nullptr;
  }
  {0} &operator=({0} &&kiln_other) noexcept {{
    if (this != &kiln_other) {{
      kiln_destroy(kiln_instance_);
      kiln_instance_ = kiln_other.kiln_instance_;
      kiln_status_ = kiln_other.kiln_status_;
      kiln_other.kiln_instance_ = nullptr;
    }
    return *this;
  }
  {0}(const {0} &) = delete;
  {0} &operator=(const {0} &) = delete;
  ~{0}() {{ kiln_destroy(kiln_instance_); }

  explicit operator bool() const noexcept {{ return kiln_instance_ != nullptr; }
  int status() const noexcept {{ return kiln_status_; }

  /* For the functions of <kiln/runtime.h>. */
  kiln_instance *get() const noexcept {{ return kiln_instance_; }
)",
                      ("kiln_" + model + "_instance").str(), model,
                      kDescriptorSuffix);
  for (auto [entry, method] : llvm::zip_equal(entries, methods))
    defineMethod(model, entry, method, os);
  os << "\nprivate:\n  kiln_instance *kiln_instance_;\n  int kiln_status_;\n"
        "};\n}\n#endif\n\n";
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
  os << "#ifdef __cplusplus\n}\n#endif\n\n";
  defineClass(name, entries, os);
  os << "#endif /* " << guard << " */\n";
}
