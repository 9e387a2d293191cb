//===- Elementwise.cpp - Constants, and ops on each element ---------------===//

#include "Record.h"

#include <cmath>
#include <sstream>

namespace kiln::graph {

using namespace detail;

//===----------------------------------------------------------------------===//
// Constants and numbers
//===----------------------------------------------------------------------===//

static std::string toText(long double number) {
  std::ostringstream text;
  text << number;
  return text.str();
}

HostTensor detail::makeScalar(StringRef user, long double number,
                              ElementType type) {
  if (isFloat(type))
    return HostTensor::scalar(type, double(number));
  int bits = type == ElementType::Bool ? 1 : 8 * getByteSize(type);
  long double end = std::ldexp(1.0L, bits - isSignedInteger(type));
  if (std::trunc(number) != number || number >= end ||
      number < (isSignedInteger(type) ? -end : 0))
    refuse(user, ": the number ", toText(number), " is no ", type,
           "; cast the tensor first");
  HostTensor scalar(type, {});
  scalar.setFromInteger(0, number < 0 ? int64_t(number)
                                      : int64_t(uint64_t(number)));
  return scalar;
}

static Tensor fill(GraphState &graph, StringRef user, const Shape &shape,
                   long double number, ElementType type) {
  return recordOne(graph, {user.str(), {}, shape},
                   [scalar = makeScalar(user, number, type)](const Site &site) {
                     for (Size size : site.sizes)
                       requireSize(site.builder, size, "a size");
                     return site.builder.splat(site.sizes, scalar);
                   });
}

Tensor Graph::full(const Shape &shape, double value, DType type) const {
  return fill(unwrap(*this), "full", shape, value, toElementType(type));
}

Tensor Graph::constant(const Array &value) const {
  return recordOne(unwrap(*this), {"constant"},
                   [value = unwrap(value).value](const Site &site) {
                     return site.builder.constant(value);
                   });
}

Tensor Graph::range(const Dim &size) const {
  return recordOne(unwrap(*this), {"range", {}, {size}}, [](const Site &site) {
    requireSize(site.builder, site.sizes[0], "the size");
    return iota(site.builder, site.sizes[0]);
  });
}

static Tensor materialize(GraphState &graph, StringRef user,
                          const Operand &operand, ElementType type) {
  const auto &value = unwrap(operand).value;
  if (const auto *tensor = std::get_if<Tensor>(&value))
    return *tensor;
  if (const auto *number = std::get_if<OperandState::Number>(&value))
    return fill(graph, user, {}, number->value, type);
  return recordOne(graph, {user.str(), {}, {std::get<Dim>(value)}},
                   [type](const Site &site) {
                     return convert(site.builder.size(site.sizes[0]), type);
                   });
}

static const Tensor *findTensor(const Operand &a, const Operand &b) {
  const auto *first = std::get_if<Tensor>(&unwrap(a).value);
  return first ? first : std::get_if<Tensor>(&unwrap(b).value);
}

//===----------------------------------------------------------------------===//
// Two operands
//===----------------------------------------------------------------------===//

static Tensor combine(StringRef name, const Operand &a, const Operand &b,
                      std::function<Expr(const Site &)> build) {
  const Tensor *like = findTensor(a, b);
  if (!like)
    refuse(name, ": one operand must be a tensor; make it with Graph::full");
  GraphState &graph = getGraph(*like);
  ElementType type = unwrap(*like).type;
  return recordOne(
      {name.str(),
       {materialize(graph, name, a, type), materialize(graph, name, b, type)}},
      std::move(build));
}

template <typename BinaryOp>
static Tensor combine(StringRef name, const Operand &a, const Operand &b) {
  return combine(name, a, b, [](const Site &site) {
    return build::apply<BinaryOp>(site[0], site[1]);
  });
}

static Tensor compare(Predicate predicate, const Operand &a, const Operand &b) {
  return combine("compare", a, b, [predicate](const Site &site) {
    return build::compare(predicate, site[0], site[1]);
  });
}

Tensor operator+(const Operand &a, const Operand &b) {
  return combine<AddOp>("add", a, b);
}
Tensor operator-(const Operand &a, const Operand &b) {
  return combine<SubOp>("subtract", a, b);
}
Tensor operator*(const Operand &a, const Operand &b) {
  return combine<MulOp>("multiply", a, b);
}
Tensor operator/(const Operand &a, const Operand &b) {
  return combine("divide", a, b, [](const Site &site) {
    Expr quotient = site[0] / site[1];
    checkDivisor(site[1], product(quotient.getShape()));
    return quotient;
  });
}
Tensor pow(const Operand &base, const Operand &exponent) {
  return combine<PowOp>("pow", base, exponent);
}
Tensor maximum(const Operand &a, const Operand &b) {
  return combine<MaxOp>("maximum", a, b);
}
Tensor minimum(const Operand &a, const Operand &b) {
  return combine<MinOp>("minimum", a, b);
}
Tensor operator&(const Operand &a, const Operand &b) {
  return combine<AndOp>("and", a, b);
}
Tensor operator|(const Operand &a, const Operand &b) {
  return combine<OrOp>("or", a, b);
}

Tensor operator==(const Operand &a, const Operand &b) {
  return compare(Predicate::EQ, a, b);
}
Tensor operator!=(const Operand &a, const Operand &b) {
  return compare(Predicate::NE, a, b);
}
Tensor operator<(const Operand &a, const Operand &b) {
  return compare(Predicate::LT, a, b);
}
Tensor operator<=(const Operand &a, const Operand &b) {
  return compare(Predicate::LE, a, b);
}
Tensor operator>(const Operand &a, const Operand &b) {
  return compare(Predicate::GT, a, b);
}
Tensor operator>=(const Operand &a, const Operand &b) {
  return compare(Predicate::GE, a, b);
}

static bool isWhole(const Operand &operand) {
  const auto *number =
      std::get_if<OperandState::Number>(&unwrap(operand).value);
  return !number || number->isInteger;
}

Tensor where(const Tensor &condition, const Operand &onTrue,
             const Operand &onFalse) {
  ElementType type =
      isWhole(onTrue) && isWhole(onFalse) ? ElementType::I64 : ElementType::F32;
  if (const Tensor *like = findTensor(onTrue, onFalse))
    type = unwrap(*like).type;
  GraphState &graph = getGraph(condition);
  return recordOne({"where",
                    {condition, materialize(graph, "where", onTrue, type),
                     materialize(graph, "where", onFalse, type)}},
                   [](const Site &site) {
                     expectBool(site[0], "the condition");
                     return build::where(site[0], site[1], site[2]);
                   });
}

//===----------------------------------------------------------------------===//
// One operand
//===----------------------------------------------------------------------===//

template <typename UnaryOp>
static Tensor transform(const char *name, const Tensor &x) {
  return recordOne({name, {x}}, [](const Site &site) {
    return build::apply<UnaryOp>(site[0]);
  });
}

template <typename MathOp>
static Tensor compute(const char *name, const Tensor &x) {
  return recordOne({name, {x}}, [](const Site &site) {
    expectFloat(site[0], "the operand");
    return build::apply<MathOp>(site[0]);
  });
}

Tensor operator-(const Tensor &x) { return transform<NegOp>("negate", x); }
Tensor operator~(const Tensor &x) { return transform<NotOp>("not", x); }
Tensor abs(const Tensor &x) { return transform<AbsOp>("abs", x); }
Tensor floor(const Tensor &x) { return compute<FloorOp>("floor", x); }
Tensor ceil(const Tensor &x) { return compute<CeilOp>("ceil", x); }
Tensor round(const Tensor &x) { return compute<RoundOp>("round", x); }
Tensor sqrt(const Tensor &x) { return compute<SqrtOp>("sqrt", x); }
Tensor exp(const Tensor &x) { return compute<ExpOp>("exp", x); }
Tensor expm1(const Tensor &x) { return compute<Expm1Op>("expm1", x); }
Tensor log(const Tensor &x) { return compute<LogOp>("log", x); }
Tensor log1p(const Tensor &x) { return compute<Log1pOp>("log1p", x); }
Tensor sin(const Tensor &x) { return compute<SinOp>("sin", x); }
Tensor cos(const Tensor &x) { return compute<CosOp>("cos", x); }
Tensor tanh(const Tensor &x) { return compute<TanhOp>("tanh", x); }
Tensor erf(const Tensor &x) { return compute<ErfOp>("erf", x); }
Tensor sigmoid(const Tensor &x) { return compute<SigmoidOp>("sigmoid", x); }
Tensor gelu(const Tensor &x) { return compute<GeluOp>("gelu", x); }
Tensor relu(const Tensor &x) { return combine<MaxOp>("relu", x, 0); }

Tensor stopGradient(const Tensor &x) {
  return transform<StopGradientOp>("stopGradient", x);
}

Tensor cast(const Tensor &x, DType type) {
  return recordOne({"cast", {x}}, [to = toElementType(type)](const Site &site) {
    return convert(site[0], to);
  });
}

} // namespace kiln::graph
