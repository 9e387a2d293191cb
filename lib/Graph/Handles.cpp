//===- Handles.cpp - Arrays, sizes, tensors and scopes --------------------===//

#include "Record.h"

#include "kiln/Support/Text.h"

namespace kiln::graph {

using namespace detail;

static_assert(int(DType::Bool) == int(ElementType::Bool) &&
              int(DType::F64) == int(ElementType::F64));

ElementType detail::toElementType(DType type) {
  if (type < DType::Bool || type > DType::F64)
    refuse("there is no element type number ", int(type));
  return ElementType(type);
}

//===----------------------------------------------------------------------===//
// Array
//===----------------------------------------------------------------------===//

Array detail::wrap(HostTensor value) {
  return Array(std::make_shared<ArrayState>(ArrayState{std::move(value)}));
}

static HostTensor copyArray(ElementType type, ArrayRef<int64_t> shape,
                            const void *data, size_t bytes) {
  std::optional<int64_t> needed = getCheckedByteSize(type, shape);
  if (!needed)
    refuse("an array cannot have the shape ", shape);
  if (bytes != size_t(*needed))
    refuse("an array of ", describeTensor(type, shape), " has ",
           *needed / getByteSize(type), " elements in ", *needed,
           " bytes, but was given ", bytes / getByteSize(type), " in ", bytes);
  if (!data && bytes > 0)
    refuse("an array's data is a null pointer");
  HostTensor value(type, shape);
  std::copy_n(static_cast<const char *>(data), bytes,
              value.getMutableBytes().data());
  return normalizeBools(value);
}

Array::Array(DType type, const Ints &shape, const void *data, size_t bytes)
    : Array(wrap(copyArray(toElementType(type), shape, data, bytes))) {}

DType Array::dtype() const { return DType(unwrap(*this).value.getDType()); }

Ints Array::shape() const { return unwrap(*this).value.getShape().vec(); }

int64_t Array::size() const { return unwrap(*this).value.getNumElements(); }

const void *Array::data() const {
  return unwrap(*this).value.getBytes().data();
}

const void *Array::dataAs(DType type) const {
  if (type != dtype())
    refuse("the array holds ", ElementType(dtype()), ", not ",
           ElementType(type));
  return data();
}

double Array::item() const {
  if (size() != 1)
    refuse("item: the array has ", size(), " elements, not one");
  return unwrap(*this).value.getAsDouble(0);
}

//===----------------------------------------------------------------------===//
// Dim
//===----------------------------------------------------------------------===//

static Dim makeDim(Size formula, std::shared_ptr<GraphState> graph = nullptr) {
  return Dim(std::make_shared<DimState>(DimState{formula, std::move(graph)}));
}

static Dim makeOpenDim(StringRef name) {
  if (name.empty() || name.front() == kAxisMark)
    refuse("an open dimension cannot be called ", quote(name));
  return makeDim(Size::symbol(name));
}

Dim::Dim(const std::string &name) : Dim(makeOpenDim(name)) {}

Dim::Dim(const char *name) : Dim(makeOpenDim(name ? name : "")) {}

Dim Dim::fixed(int64_t size) { return makeDim(size); }

Size detail::getDraftSize(const Dim &size) {
  const DimState &state = unwrap(size);
  return state.formula.replace([&](Size atom) -> std::optional<Size> {
    if (state.graph && atom.asSymbol())
      if (const auto *axis = state.graph->findAxis(*atom.asSymbol()))
        return axis->first->shape[axis->second];
    return std::nullopt;
  });
}

std::optional<int64_t> Dim::size() const {
  return getDraftSize(*this).asConstant();
}

std::string Dim::str() const { return getDraftSize(*this).str(); }

static Dim combine(const Dim &a, const Dim &b, Size (*operation)(Size, Size)) {
  const DimState &left = unwrap(a), &right = unwrap(b);
  if (left.graph && right.graph && left.graph != right.graph)
    refuse("two sizes belong to tensors of different graphs");
  return makeDim(operation(left.formula, right.formula),
                 left.graph ? left.graph : right.graph);
}

Dim operator+(const Dim &a, const Dim &b) {
  return combine(a, b, kiln::operator+);
}

Dim operator-(const Dim &a, const Dim &b) {
  return combine(a, b, kiln::operator-);
}

Dim operator*(const Dim &a, const Dim &b) {
  return combine(a, b, kiln::operator*);
}

Dim operator/(const Dim &a, const Dim &b) {
  if (b.size() == 0)
    refuse("cannot divide the size ", a.str(), " by zero");
  return combine(a, b, floorDiv);
}

//===----------------------------------------------------------------------===//
// Tensor
//===----------------------------------------------------------------------===//

Tensor detail::wrap(TensorState &tensor) {
  return Tensor(std::shared_ptr<TensorState>(
      tensor.node->graph->shared_from_this(), &tensor));
}

Graph Tensor::graph() const {
  return Graph(getGraph(*this).shared_from_this());
}

DType Tensor::dtype() const { return DType(unwrap(*this).type); }

int64_t Tensor::rank() const { return std::ssize(unwrap(*this).shape); }

Shape Tensor::shape() const {
  TensorState &tensor = unwrap(*this);
  GraphState &graph = getGraph(*this);
  for (int64_t axis = std::ssize(tensor.axes); axis < rank(); ++axis) {
    tensor.axes.push_back(
        Size::symbol(kAxisMark + std::to_string(graph.axes.size())));
    graph.axes.emplace_back(&tensor, axis);
  }
  Shape shape;
  for (Size symbol : tensor.axes)
    shape.push_back(makeDim(symbol, graph.shared_from_this()));
  return shape;
}

Dim Tensor::dim(int64_t axis) const {
  try {
    return shape()[build::resolveAxis(axis, rank())];
  } catch (const build::BuildError &error) {
    refuse("dim: ", error.what());
  }
}

//===----------------------------------------------------------------------===//
// Operand and Scope
//===----------------------------------------------------------------------===//

Operand::Operand(const Tensor &tensor)
    : Handle(std::make_shared<OperandState>(OperandState{tensor})) {}

Operand::Operand(const Dim &size)
    : Handle(std::make_shared<OperandState>(OperandState{size})) {}

Operand::Operand(long double number, bool isInteger)
    : Handle(std::make_shared<OperandState>(
          OperandState{OperandState::Number{number, isInteger}})) {}

Scope::Scope(const Graph &graph, const std::string &name)
    : state(unwrap(graph).shared_from_this()) {
  state->scopes.push_back(name);
}

Scope::~Scope() { state->scopes.pop_back(); }

} // namespace kiln::graph
