//===- Node.cpp - What an op's importer sees of a node --------------------===//

#include "Node.h"

#include "Walk.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::tf;
using Attr = proto::Attr;

Node::Node(Site &site) : SourceNode(site.walk.builder), site(site) {}

StringRef Node::getOp() const { return site.vertex.op; }
Mode Node::getMode() const { return site.walk.options.mode; }

//===----------------------------------------------------------------------===//
// Inputs and outputs
//===----------------------------------------------------------------------===//

int64_t Node::getNumInputs() const {
  return std::ssize(site.inputs) - site.vertex.numCaptures;
}

const Binding &Node::getBinding(int64_t index) const {
  if (index < 0 || index >= getNumInputs() || !site.inputs[index])
    fail("input ", index, " is missing");
  return site.inputs[index];
}

Expr Node::getOperand(int64_t index) const {
  const Binding &value = getBinding(index);
  // `narrow` asks for the type of the first input, which may be a variable.
  if (hasKind(value, Object::Ref) || hasKind(value, Object::Handle))
    return site.walk.read(*value.object->variable);
  if (hasKind(value, Object::Text))
    fail("input ", index, " is a string, and kiln has no string tensors");
  if (!value.tensor)
    fail("input ", index, " must be a tensor, but is ", describeKind(value));
  return value.tensor;
}

SmallVector<Expr> Node::getInputs(int64_t first,
                                  std::optional<int64_t> count) const {
  SmallVector<Expr> tensors;
  for (int64_t index :
       axisRange(first, count ? first + *count : getNumInputs()))
    tensors.push_back(input(index));
  return tensors;
}

Expr Node::readVariable(int64_t index) const { return input(index); }

void Node::writeVariable(int64_t index, Expr value) const {
  const Binding &target = getBinding(index);
  if (!target.object || !target.object->variable)
    fail("input ", index, " must be a variable, but is ", describeKind(target));
  if (!site.need.writes)
    fail("kiln does not know that this op writes a variable, which is a bug");
  const Variable &variable = *target.object->variable;
  DType type = toDType(variable.type, "the variable");
  bool isWidened = isNarrowFloat(type) && value.getDType() == DType::F32 &&
                   site.vertex.info->precision == OpInfo::Wide;
  site.walk.write(variable, isWidened ? convert(value, type) : value);
}

int64_t Node::getNumOutputs() const { return std::ssize(site.outputs); }
bool Node::wants(int64_t index) const { return site.need.wants(index); }

void Node::setOutput(int64_t index, Binding value) {
  if (index < getNumOutputs())
    site.outputs[index] = std::move(value);
}

Binding Node::setOutputs(ArrayRef<Expr> values) {
  for (auto [index, value] : llvm::enumerate(values))
    setOutput(int64_t(index), value);
  return values.empty() ? Expr() : values.front();
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

/// The attribute, or null if the node leaves it out.
static const Attr *find(const Site &site, StringRef name,
                        Attr::ValueCase kind) {
  const Attr *attr = site.findAttr(name);
  // An empty list may be written as no value at all.
  if (attr && attr->value_case() != kind &&
      (kind != Attr::kList || attr->value_case() != Attr::VALUE_NOT_SET))
    fail("the attribute '", name, "' has the wrong type");
  return attr;
}

static StringRef getDefault(const Site &site, StringRef name) {
  std::optional<StringRef> text = site.vertex.info->findDefault(name);
  if (!text)
    fail("the attribute '", name, "' is missing");
  return *text;
}

static double parseNumber(StringRef text) {
  double number = 0;
  [[maybe_unused]] bool isValid = llvm::to_float(text, number);
  assert(isValid && "a default in Ops.def is not a number");
  return number;
}

template <typename T>
static SmallVector<T> getDefaultList(const Site &site, StringRef name) {
  SmallVector<StringRef> words;
  site.vertex.info->findDefault(name).value_or("").trim("[]").split(
      words, ',', -1, /*KeepEmpty=*/false);
  return llvm::map_to_vector(
      words, [](StringRef word) { return T(parseNumber(word)); });
}

bool Node::has(StringRef name) const { return site.findAttr(name); }

int64_t Node::getInt(StringRef name) const {
  const Attr *attr = find(site, name, Attr::kI);
  return attr ? attr->i() : int64_t(parseNumber(getDefault(site, name)));
}

bool Node::getFlag(StringRef name) const {
  const Attr *attr = find(site, name, Attr::kB);
  return attr ? attr->b() : getDefault(site, name) == "true";
}

double Node::getFloat(StringRef name) const {
  const Attr *attr = find(site, name, Attr::kF);
  return attr ? attr->f() : float(parseNumber(getDefault(site, name)));
}

StringRef Node::getString(StringRef name) const {
  const Attr *attr = find(site, name, Attr::kS);
  return attr ? StringRef(attr->s()) : getDefault(site, name);
}

static proto::DataType getDataType(const Site &site, StringRef name) {
  if (const Attr *attr = find(site, name, Attr::kType))
    return attr->type();
  StringRef text = getDefault(site, name);
  for (int code : llvm::seq_inclusive<int>(proto::DT_FLOAT, proto::DT_UINT64))
    if (tf::getTypeName(proto::DataType(code)) == text)
      return proto::DataType(code);
  llvm_unreachable("a default in Ops.def is not a type");
}

DType Node::getType(StringRef name) const {
  return toDType(getDataType(site, name), "the attribute '" + name + "'");
}

std::string Node::getTypeName(StringRef name) const {
  return tf::getTypeName(getDataType(site, name));
}

SmallVector<int64_t> Node::getInts(StringRef name) const {
  const Attr *attr = find(site, name, Attr::kList);
  return attr ? llvm::to_vector_of<int64_t>(attr->list().i())
              : getDefaultList<int64_t>(site, name);
}

SmallVector<float> Node::getFloats(StringRef name) const {
  const Attr *attr = find(site, name, Attr::kList);
  return attr ? llvm::to_vector(attr->list().f())
              : getDefaultList<float>(site, name);
}

SmallVector<StringRef> Node::getStrings(StringRef name) const {
  SmallVector<StringRef> strings;
  if (const Attr *attr = find(site, name, Attr::kList))
    llvm::append_range(strings, attr->list().s());
  return strings;
}

Tensor Node::getTensor(StringRef name) const {
  const Attr *attr = find(site, name, Attr::kTensor);
  if (!attr)
    fail("the attribute '", name, "' is missing");
  return site.walk.model.read(attr->tensor());
}

std::optional<SmallVector<int64_t>> Node::getShape(StringRef name) const {
  const Attr *attr = find(site, name, Attr::kShape);
  return attr ? getSizes(attr->shape()) : std::nullopt;
}
