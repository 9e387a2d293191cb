//===- CustomOps.cpp - Nodes whose op the user defines --------------------===//

#include "CustomOps.h"

#include "Walk.h"
#include "kiln/Builder/CustomOps.h"
#include "kiln/Support/Text.h"

using namespace kiln;
using namespace kiln::tf;
using Attr = proto::Attr;

bool tf::isCustom(MLIRContext *context, const Vertex &vertex) {
  return vertex.role == Role::Plain && CustomOps::find(context, vertex.op);
}

template <typename T, typename List>
static Tensor makeVector(DType type, const List &list) {
  return Tensor::fromValues<T>(type, list.size(), llvm::to_vector_of<T>(list));
}

static std::optional<Tensor> getValue(const Attr &attr, Model &model) {
  const Attr::List &list = attr.list();
  switch (attr.value_case()) {
  case Attr::kF:
    return Tensor::scalar(DType::F32, attr.f());
  case Attr::kI:
    return Tensor::fromValues<int64_t>(DType::I64, {}, attr.i());
  case Attr::kB:
    return Tensor::scalar(DType::Bool, attr.b());
  case Attr::kS:
    return makeStringAttribute(attr.s());
  case Attr::kTensor:
    return model.read(attr.tensor());
  case Attr::kShape:
    if (std::optional<SmallVector<int64_t>> sizes = getSizes(attr.shape()))
      return makeVector<int64_t>(DType::I64, *sizes);
    return std::nullopt;
  case Attr::kList:
  case Attr::VALUE_NOT_SET:
    if (list.f_size() > 0)
      return makeVector<float>(DType::F32, list.f());
    if (list.b_size() > 0)
      return makeVector<uint8_t>(DType::Bool, list.b());
    if (list.i_size() > 0 || list.ByteSizeLong() == 0)
      return makeVector<int64_t>(DType::I64, list.i());
    return std::nullopt;
  default:
    return std::nullopt;
  }
}

/// Those that are no notes of TensorFlow's own. Types show in the tensors.
static CustomAttributes getAttributes(const Site &site) {
  CustomAttributes values;
  for (const auto &entry : site.vertex.source->attr())
    if (const Attr *attr = site.findAttr(entry.first);
        attr && !entry.first.starts_with('_') && !attr->has_type() &&
        attr->list().type_size() == 0)
      values[entry.first] = getValue(*attr, site.walk.model);
  return values;
}

/// The position of the result that a function calls NAME:INDEX.
static size_t findResult(ArrayRef<StringRef> names, StringRef output) {
  auto [name, number] = output.rsplit(':');
  const StringRef *first = llvm::find(names, name);
  size_t index = 0;
  if (number.getAsInteger(10, index) ||
      (first == names.end() && (names.size() != 1 || !names.front().empty())))
    fail("a function uses its output ", quote(name),
         ", but no result in the custom op's signature is marked {kiln.name = "
         "\"",
         name, "\"}");
  return index + (first == names.end() ? 0 : first - names.begin());
}

void tf::importCustom(Site &site) {
  Builder &builder = site.walk.builder;
  StringRef op = site.vertex.op;
  CustomResults results =
      CustomOps::find(builder.getModule().getContext(), op)
          ->apply(builder, op, Node(site).getInputs(), getAttributes(site));

  ArrayRef<StringRef> named = site.vertex.namedOutputs;
  size_t count =
      std::max<size_t>(site.outputs.size(), site.need.outputs.size());
  site.outputs.resize(count);
  for (size_t output : site.need.outputs.set_bits()) {
    size_t index = output;
    if (output >= kFirstNamedOutput &&
        output - kFirstNamedOutput < named.size())
      index = findResult(results.names, named[output - kFirstNamedOutput]);
    if (index >= results.values.size())
      fail("the model uses its output ", index,
           ", but the custom op's signature gives only ",
           results.values.size());
    site.outputs[output] = results.values[index];
  }
}
