//===- Graph.h - Build, differentiate and run graphs from C++ -------------===//
//
// This is kiln's public C++ interface, in C++17; docs/graph-api.md is its
// manual. Later releases add to it, and add fields at the end of its option
// structs, but do not change it. Nothing in `detail` is public.
//
// Each class is a handle that is cheap to copy and keeps its graph alive. A
// graph and its handles serve one thread at a time.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_GRAPH_H
#define KILN_GRAPH_H

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): <kiln/custom.h> defines it.
struct kiln_custom_call;

namespace kiln::graph {

/// What any misuse, and any check that fails at run time, throws. The graph
/// stays usable, and a call that throws has changed no variable.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// The values are those of `kiln_type` in the C interface.
enum class DType : std::uint8_t {
  Bool = 1,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64
};

namespace detail {

struct Access;
struct ArrayState;
struct DimState;
struct FunctionState;
struct GraphState;
struct OperandState;
struct OptimizerState;
struct TensorState;
struct VariableState;

template <typename State>
class Handle {
public:
  Handle() = default;
  explicit Handle(std::shared_ptr<State> shared) : state(std::move(shared)) {}

private:
  friend struct Access;
  std::shared_ptr<State> state;
};

template <typename T>
using IfNumber = std::enable_if_t<std::is_arithmetic_v<T>, int>;

template <typename T>
constexpr DType getDType() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no such DType");
  if (std::is_same_v<T, bool>)
    return DType::Bool;
  if (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? DType::F32 : DType::F64;
  int first = static_cast<int>(std::is_signed_v<T> ? DType::I8 : DType::U8);
  return DType(first + (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4));
}

template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

} // namespace detail

using Ints = std::vector<std::int64_t>;

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

/// Numbers on the host, dense and in row-major order. They never change.
class Array : public detail::Handle<detail::ArrayState> {
public:
  using Handle::Handle;

  /// Copies `bytes` bytes, which must be just enough for `shape`.
  Array(DType type, const Ints &shape, const void *data, std::size_t bytes);

  template <typename T>
  Array(const Ints &shape, const std::vector<T> &values)
      : Array(detail::getDType<T>(), shape,
              std::vector<detail::Stored<T>>(values.begin(), values.end())) {}
  template <typename T>
  Array(const Ints &shape, std::initializer_list<T> values)
      : Array(shape, std::vector<T>(values)) {}

  /// A vector, and a scalar.
  template <typename T, detail::IfNumber<T> = 0>
  Array(const std::vector<T> &values)
      : Array(Ints{static_cast<std::int64_t>(values.size())}, values) {}
  template <typename T, detail::IfNumber<T> = 0>
  Array(T value) : Array(detail::getDType<T>(), Ints(), &value, sizeof(T)) {}

  DType dtype() const;
  Ints shape() const;
  /// The number of elements.
  std::int64_t size() const;
  const void *data() const;

  /// Copies the elements, whose type must be `T`.
  template <typename T>
  std::vector<T> values() const {
    const auto *first =
        static_cast<const detail::Stored<T> *>(dataAs(detail::getDType<T>()));
    return std::vector<T>(first, first + size());
  }

  /// The only element, of any type.
  double item() const;

private:
  template <typename T>
  Array(DType type, const Ints &shape, const std::vector<T> &stored)
      : Array(type, shape, stored.data(), stored.size() * sizeof(T)) {}

  const void *dataAs(DType type) const;
};

/// The size of an axis: a number, the name of an open dimension, the size of a
/// tensor's axis, or a formula of those.
class Dim : public detail::Handle<detail::DimState> {
public:
  using Handle::Handle;
  template <typename T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Dim(T size) : Dim(fixed(static_cast<std::int64_t>(size))) {}
  Dim(const std::string &name);
  Dim(const char *name);

  /// The number, if the size is the same in every call.
  std::optional<std::int64_t> size() const;
  /// The number or formula: "3", "4*batch".
  std::string str() const;

private:
  static Dim fixed(std::int64_t size);
};

Dim operator+(const Dim &a, const Dim &b);
Dim operator-(const Dim &a, const Dim &b);
Dim operator*(const Dim &a, const Dim &b);
/// Rounds down.
Dim operator/(const Dim &a, const Dim &b);

using Shape = std::vector<Dim>;

class Graph;

/// A value that a graph computes.
class Tensor : public detail::Handle<detail::TensorState> {
public:
  using Handle::Handle;

  Graph graph() const;
  DType dtype() const;
  Shape shape() const;
  std::int64_t rank() const;
  Dim dim(std::int64_t axis) const;
};

using Tensors = std::vector<Tensor>;

/// A tensor that a graph keeps from call to call.
class Variable : public detail::Handle<detail::VariableState> {
public:
  using Handle::Handle;

  /// Its name, after those of the scopes that it was made in: "hidden/bias".
  std::string name() const;

  /// Adds to the graph the value that the variable has at this point of a call.
  Tensor read() const;
  operator Tensor() const { return read(); }

  /// Adds an assignment to the step, branch or loop being recorded.
  void assign(const Tensor &value) const;

  /// These get and set the value now, between calls.
  Array value() const;
  void setValue(const Array &value) const;
};

/// A tensor, or a number or size that takes the type of the tensor beside it.
class Operand : public detail::Handle<detail::OperandState> {
public:
  Operand(const Tensor &tensor);
  Operand(const Variable &variable) : Operand(variable.read()) {}
  Operand(const Dim &size);
  template <typename T, detail::IfNumber<T> = 0>
  Operand(T number)
      : Operand(static_cast<long double>(number), std::is_integral_v<T>) {}

private:
  Operand(long double number, bool isInteger);
};

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

/// How a variable's elements start. Random ones depend only on the graph's seed
/// and the variable's name.
struct Initializer {
  enum class Kind : std::uint8_t { Constant, Uniform, Normal, TruncatedNormal };

  static Initializer constant(double value) {
    return {Kind::Constant, value, 0};
  }
  static Initializer uniform(double low, double high) {
    return {Kind::Uniform, low, high - low};
  }
  static Initializer normal(double deviation) {
    return {Kind::Normal, 0, deviation};
  }
  static Initializer truncatedNormal(double deviation) {
    return {Kind::TruncatedNormal, 0, deviation};
  }

  /// Each element is `offset + scale * sample`.
  Kind kind = Kind::Constant;
  double offset = 0;
  double scale = 0;
};

/// While it lives, puts "name/" before the names of a graph's new variables,
/// and of its ops in messages.
class Scope {
public:
  [[nodiscard]] Scope(const Graph &graph, const std::string &name);
  Scope(const Scope &) = delete;
  Scope &operator=(const Scope &) = delete;
  ~Scope();

private:
  std::shared_ptr<detail::GraphState> state;
};

/// The value of a placeholder in one call.
struct Feed {
  Tensor placeholder;
  Array value;
};

/// Compiled code. It reads and changes the variables of its graph.
class Function : public detail::Handle<detail::FunctionState> {
public:
  using Handle::Handle;

  std::vector<Array> operator()(const std::vector<Array> &inputs) const;
};

struct Output {
  std::string name;
  Tensor value;
};

/// A function of a model in a file, which C calls as NAME_name.
struct Entry {
  std::string name;
  /// Placeholders, in the order of the arguments.
  Tensors inputs;
  std::vector<Output> outputs;
};

struct CompileOptions {
  /// By default, as many as the process has CPUs.
  int threads = 0;
  /// Makes gradients recompute activations, to save memory.
  bool recompute = false;
  /// BF16 or F16 rounds the operands of f32 matmuls and convolutions to that.
  DType precision = DType::F32;
};

/// As the flags of `kiln compile` with these names, and with their defaults.
struct SaveOptions {
  std::string name = {};
  std::string cpu = {};
  std::string triple = {};
  bool recompute = false;
  DType precision = DType::F32;
  bool externalWeights = false;
};

/// The attributes of one use of a custom op, and a C function behind one.
using Attributes = std::map<std::string, Array>;
using CustomFunction = int (*)(const kiln_custom_call *);

/// A program, recorded op by op. A call runs the ops that its results depend
/// on, in the order in which they were added.
class Graph : public detail::Handle<detail::GraphState> {
public:
  using Handle::Handle;
  /// `seed` decides all of the graph's random numbers.
  explicit Graph(std::uint64_t seed = 0);

  /// An input. Open dimensions of one name have one size in a call.
  Tensor placeholder(const std::string &name, const Shape &shape,
                     DType type = DType::F32) const;

  Tensor constant(const Array &value) const;
  Tensor full(const Shape &shape, double value, DType type = DType::F32) const;
  /// The i64 numbers 0 to `size - 1`.
  Tensor range(const Dim &size) const;

  /// New numbers in each call and each trip of a loop: uniform in [0, 1),
  /// standard normal, and standard normal within [-2, 2].
  Tensor uniform(const Shape &shape, DType type = DType::F32) const;
  Tensor normal(const Shape &shape, DType type = DType::F32) const;
  Tensor truncatedNormal(const Shape &shape, DType type = DType::F32) const;

  /// The variable `name` of the current scope. The first call makes it, and
  /// later ones, which must give the same type and shape, share it.
  Variable variable(const std::string &name, const Array &initial) const;
  Variable variable(const std::string &name, const Shape &shape,
                    const Initializer &initial, DType type = DType::F32) const;

  /// The variables made by `variable`, in order.
  std::vector<Variable> variables() const;

  /// Records `body`, which may assign variables, as one op. It runs whole and
  /// in order, in any call that needs one of its results.
  [[nodiscard]] Tensor step(const std::function<Tensor()> &body) const;
  [[nodiscard]] Tensors step(const std::function<Tensors()> &body) const;

  /// Defines ops by the text that a file for `--ops` would have: functions in
  /// kiln IR, and declarations of C functions. See docs/custom-ops.md.
  void defineOps(const std::string &definitions) const;
  /// Adds one of those ops, and gives its results.
  Tensors custom(const std::string &op, const Tensors &inputs,
                 const Attributes &attributes = {}) const;
  /// Gives `evaluate` and `compile` a C function of this program.
  void link(const std::string &symbol, CustomFunction function) const;
  /// Gives them, and the .so that `save` writes, those of an object file or
  /// library.
  void link(const std::string &path) const;

  /// Computes tensors at once, in the reference interpreter.
  Array evaluate(const Tensor &output,
                 const std::vector<Feed> &feeds = {}) const;
  std::vector<Array> evaluate(const Tensors &outputs,
                              const std::vector<Feed> &feeds = {}) const;
  std::vector<Array> evaluate(std::initializer_list<Tensor> outputs,
                              const std::vector<Feed> &feeds = {}) const {
    return evaluate(Tensors(outputs), feeds);
  }

  /// Compiles `outputs` as a function of the placeholders `inputs`.
  Function compile(const Tensors &inputs, const Tensors &outputs,
                   const CompileOptions &options = {}) const;

  /// Writes a model whose variables start with the values that they have now.
  /// `path` ends in .o or .so, for code with a C header beside it, or in .mlir,
  /// for kiln IR with its weights beside it.
  void save(const std::string &path, const std::vector<Entry> &entries,
            const SaveOptions &options = {}) const;
};

//===----------------------------------------------------------------------===//
// Ops
//
// Operands broadcast as in NumPy, except that an open dimension never counts as
// 1. Tensors must have one element type. A negative axis counts from the end.
//===----------------------------------------------------------------------===//

Tensor operator+(const Operand &a, const Operand &b);
Tensor operator-(const Operand &a, const Operand &b);
Tensor operator*(const Operand &a, const Operand &b);
/// Integers round toward zero, and a zero divisor fails the call.
Tensor operator/(const Operand &a, const Operand &b);
Tensor operator-(const Tensor &x);
Tensor pow(const Operand &base, const Operand &exponent);
Tensor maximum(const Operand &a, const Operand &b);
Tensor minimum(const Operand &a, const Operand &b);

Tensor operator==(const Operand &a, const Operand &b);
Tensor operator!=(const Operand &a, const Operand &b);
Tensor operator<(const Operand &a, const Operand &b);
Tensor operator<=(const Operand &a, const Operand &b);
Tensor operator>(const Operand &a, const Operand &b);
Tensor operator>=(const Operand &a, const Operand &b);

/// Logical on bools, and bitwise on integers.
Tensor operator&(const Operand &a, const Operand &b);
Tensor operator|(const Operand &a, const Operand &b);
Tensor operator~(const Tensor &x);

/// Between two numbers, the result is i64 if both are integers, and else f32.
Tensor where(const Tensor &condition, const Operand &onTrue,
             const Operand &onFalse);
Tensor cast(const Tensor &x, DType type);

Tensor abs(const Tensor &x);
Tensor floor(const Tensor &x);
Tensor ceil(const Tensor &x);
/// Ties go to the even number.
Tensor round(const Tensor &x);
Tensor sqrt(const Tensor &x);
Tensor exp(const Tensor &x);
Tensor expm1(const Tensor &x);
Tensor log(const Tensor &x);
Tensor log1p(const Tensor &x);
Tensor sin(const Tensor &x);
Tensor cos(const Tensor &x);
Tensor tanh(const Tensor &x);
Tensor erf(const Tensor &x);
Tensor sigmoid(const Tensor &x);
Tensor relu(const Tensor &x);
Tensor gelu(const Tensor &x);

/// With no `axes`, these reduce over all.
Tensor sum(const Tensor &x, const Ints &axes = {}, bool keepDims = false);
Tensor mean(const Tensor &x, const Ints &axes = {}, bool keepDims = false);
Tensor max(const Tensor &x, const Ints &axes = {}, bool keepDims = false);
Tensor min(const Tensor &x, const Ints &axes = {}, bool keepDims = false);
/// The i64 position of the first maximum.
Tensor argMax(const Tensor &x, std::int64_t axis = -1);

/// One size may be -1.
Tensor reshape(const Tensor &x, const Shape &shape);
/// With no `permutation`, reverses the axes.
Tensor transpose(const Tensor &x, const Ints &permutation = {});
Tensor broadcastTo(const Tensor &x, const Shape &shape);
/// Python's `x[begin:end:stride]` along `axis`, for a positive stride.
Tensor slice(const Tensor &x, std::int64_t axis, const Dim &begin,
             const Dim &end, std::int64_t stride = 1);
Tensor concat(const Tensors &parts, std::int64_t axis = 0);
/// NumPy's `take`. An index out of range fails the call.
Tensor gather(const Tensor &x, const Tensor &indices, std::int64_t axis = 0);

Tensor matmul(const Tensor &a, const Tensor &b);
Tensor einsum(const std::string &equation, const Tensors &operands);

/// Each list has a number for each spatial axis, or is empty for the default.
struct WindowOptions {
  /// By default 1 in a convolution, and the window's size in a pool.
  Ints strides = {};
  /// The elements added at each end of an axis.
  Ints padding = {};
  Ints dilations = {};
};

/// `x` is [batch, spatial..., channel]. `filter` is [window..., channels of a
/// group, filters].
Tensor conv(const Tensor &x, const Tensor &filter,
            const WindowOptions &options = {}, std::int64_t groups = 1);
/// Padding does not count toward the result.
Tensor maxPool(const Tensor &x, const Ints &window,
               const WindowOptions &options = {});
Tensor averagePool(const Tensor &x, const Ints &window,
                   const WindowOptions &options = {});

Tensor softmax(const Tensor &x, std::int64_t axis = -1);
Tensor logSoftmax(const Tensor &x, std::int64_t axis = -1);
/// Gives `x` a mean of 0 and a variance of 1 over `axes`, as layer norm, group
/// norm and a training batch norm do before their scale and bias.
Tensor normalize(const Tensor &x, const Ints &axes = {-1},
                 double epsilon = 1e-5);
/// Normalizes by given statistics. All four are vectors along the last axis.
Tensor batchNorm(const Tensor &x, const Tensor &scale, const Tensor &bias,
                 const Tensor &mean, const Tensor &variance,
                 double epsilon = 1e-5);
/// Zeroes each element with probability `rate`, and scales up the others.
Tensor dropout(const Tensor &x, double rate);

//===----------------------------------------------------------------------===//
// Control flow
//
// Each function given here is called once, to record its ops. It may use any
// tensor from outside, but the tensors that it makes leave only as its results.
//===----------------------------------------------------------------------===//

/// Fails the call with `message` unless all of `condition` is true. Inside a
/// step, branch or loop it runs with that. Elsewhere it runs in each call that
/// has the placeholders, and runs the steps, that `condition` depends on.
void check(const Tensor &condition, const std::string &message);

/// Runs one of two branches. Their results may differ in size.
Tensor cond(const Tensor &condition, const std::function<Tensor()> &onTrue,
            const std::function<Tensor()> &onFalse);
Tensors cond(const Tensor &condition, const std::function<Tensors()> &onTrue,
             const std::function<Tensors()> &onFalse);

/// Repeats `values = body(values)` while `condition(values)` is true.
Tensors whileLoop(const Tensors &initial,
                  const std::function<Tensor(const Tensors &)> &condition,
                  const std::function<Tensors(const Tensors &)> &body);

/// What one trip of a scan gives. From `scan` itself, the last carried values
/// and the outputs of all trips, stacked along a new first axis.
struct ScanResult {
  Tensors carried;
  Tensors outputs = {};
};

/// Runs `body(carried, rows)` for each position on the first axis of `inputs`.
ScanResult
scan(const Tensors &initial, const Tensors &inputs,
     const std::function<ScanResult(const Tensors &, const Tensors &)> &body,
     bool reverse = false);

//===----------------------------------------------------------------------===//
// Derivatives and training
//===----------------------------------------------------------------------===//

/// The gradient of the sum of `y` by `x`, which is any float tensor, or a
/// variable with all its reads. It can be differentiated again.
Tensor grad(const Tensor &y, const Tensor &x);
Tensors grad(const Tensor &y, const Tensors &xs);
inline Tensors grad(const Tensor &y, std::initializer_list<Tensor> xs) {
  return grad(y, Tensors(xs));
}

/// The derivative of `y` as `xs` move along `directions`. That of a gradient is
/// a Hessian-vector product.
Tensor jvp(const Tensor &y, const Tensors &xs, const Tensors &directions);

Tensor stopGradient(const Tensor &x);

/// `value`, with the gradients by `xs` that `backward` computes from its own.
Tensor customGradient(const Tensor &value, const Tensors &xs,
                      const std::function<Tensors(const Tensor &)> &backward);

/// Means over all examples. `labels` are integer class ids, shaped as `logits`
/// less its last axis. `targets` are shaped as `predictions`.
Tensor crossEntropy(const Tensor &logits, const Tensor &labels);
Tensor meanSquaredError(const Tensor &predictions, const Tensor &targets);

/// The formulas and defaults are PyTorch's, but for `momentum`.
struct OptimizerOptions {
  enum class Kind : std::uint8_t { Adam, AdamW, SGD, Momentum };

  Kind kind = Kind::Adam;
  double learningRate = 1e-3;
  /// By default 0.01 for AdamW, and else 0.
  std::optional<double> weightDecay = {};
  /// Scales the gradients down to this norm, taken over all of them.
  std::optional<double> clipNorm = {};
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double momentum = 0.9;
};

/// An update rule and its state, which is kept with the graph's variables.
class Optimizer : public detail::Handle<detail::OptimizerState> {
public:
  using Handle::Handle;
  explicit Optimizer(const Graph &graph, const OptimizerOptions &options = {});

  /// An f32 scalar, which may be set between calls or assigned in a step.
  Variable learningRate() const;

  /// A step that moves `variables` down the gradient of the sum of `loss`, and
  /// gives that sum. One that is not finite fails the call. By default, it
  /// trains all that the gradient reaches and that computing `loss` does not
  /// `assign`, as it would running statistics.
  [[nodiscard]] Tensor
  minimize(const Tensor &loss,
           const std::vector<Variable> &variables = {}) const;
};

} // namespace kiln::graph

#endif // KILN_GRAPH_H
