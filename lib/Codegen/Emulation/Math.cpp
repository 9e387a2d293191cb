//===- Math.cpp - A GPU's arithmetic, on the host -------------------------===//

#include "HostKernel.h"

#include "llvm/IR/Module.h"

using namespace kiln;
using namespace llvm;

/// The functions that libdevice and libm both have, for f64 and with an "f" for
/// f32.
static constexpr StringLiteral kLibm[] = {
    "acos",  "acosh", "asin",      "asinh", "atan",      "atan2", "atanh",
    "cbrt",  "ceil",  "copysign",  "cos",   "cosh",      "erf",   "erfc",
    "exp",   "exp10", "exp2",      "expm1", "fabs",      "fdim",  "floor",
    "fma",   "fmax",  "fmin",      "fmod",  "hypot",     "ldexp", "log",
    "log10", "log1p", "log2",      "pow",   "remainder", "rint",  "round",
    "sin",   "sinh",  "nearbyint", "sqrt",  "tan",       "tanh",  "trunc"};

static Value *callLibm(IRBuilder<> &builder, StringRef name,
                       ArrayRef<Value *> operands) {
  Type *type = operands.front()->getType();
  // These are instructions on most CPUs.
  if (is_contained({"fma", "sqrt", "fabs", "copysign", "floor"}, name))
    return builder.CreateIntrinsic(
        type, Intrinsic::lookupIntrinsicID(("llvm." + name).str()), operands);
  SmallVector<Type *> types;
  for (Value *operand : operands)
    types.push_back(operand->getType());
  FunctionCallee callee =
      builder.GetInsertBlock()->getModule()->getOrInsertFunction(
          (name + (type->isFloatTy() ? "f" : "")).str(),
          FunctionType::get(type, types, /*isVarArg=*/false));
  return builder.CreateCall(callee, operands);
}

static Value *invert(IRBuilder<> &builder, Value *x) {
  return builder.CreateFDiv(ConstantFP::get(x->getType(), 1), x);
}

static Value *flushSubnormal(IRBuilder<> &builder, Value *x) {
  return builder.CreateSelect(
      builder.createIsFPClass(x, fcSubnormal),
      builder.CreateCopySign(ConstantFP::getZero(x->getType()), x), x);
}

/// `name` is what follows "__nv_".
static Value *lowerLibdevice(IRBuilder<> &builder, StringRef name,
                             SmallVector<Value *> operands, Type *type) {
  Value *x = operands.front();
  if (name == "abs" || name == "llabs")
    return builder.CreateBinaryIntrinsic(Intrinsic::abs, x, builder.getFalse());
  if (!x->getType()->isFloatTy() && !x->getType()->isDoubleTy())
    return nullptr;
  auto classify = [&](FPClassTest test) {
    return builder.CreateZExt(builder.createIsFPClass(x, test), type);
  };
  if (name.starts_with("isnan"))
    return classify(fcNan);
  if (name.starts_with("isinf"))
    return classify(fcInf);
  if (name == "finitef" || name == "isfinited")
    return classify(fcFinite);

  name.consume_front("fast_");
  if (x->getType()->isFloatTy() && !name.consume_back("f"))
    return nullptr;
  if (name == "rsqrt")
    return invert(builder, callLibm(builder, "sqrt", x));
  if (name == "fdivide")
    return builder.CreateFDiv(x, operands[1]);
  if (name == "powi")
    return callLibm(builder, "pow",
                    {x, builder.CreateSIToFP(operands[1], type)});
  return is_contained(kLibm, name) ? callLibm(builder, name, operands)
                                   : nullptr;
}

/// Keeps 10 bits of the fraction, and leaves infinities and NaNs as they are.
static Value *roundToTF32(IRBuilder<> &builder, StringRef mode, Value *x) {
  Value *bits = builder.CreateBitCast(x, builder.getInt32Ty());
  Value *bias = nullptr;
  if (mode == "rna")
    bias = builder.getInt32(0x1000);
  else if (mode == "rz")
    bias = builder.getInt32(0);
  else if (mode == "rn")
    bias = builder.CreateAdd(builder.CreateAnd(builder.CreateLShr(bits, 13), 1),
                             builder.getInt32(0xfff));
  else
    return nullptr;
  return builder.CreateSelect(
      builder.createIsFPClass(x, fcNan), builder.getInt32(0x7fffe000),
      builder.CreateAnd(builder.CreateAdd(bits, bias), 0xffffe000));
}

/// `name` is what follows "llvm.nvvm.": an instruction and its modifiers. The
/// approximations are exact here, but for their documented ranges.
static Value *lowerInstruction(IRBuilder<> &builder, StringRef name,
                               SmallVector<Value *> operands, Type *type) {
  auto [mnemonic, rest] = name.split('.');
  if (mnemonic == "f2tf32") {
    Value *bits = roundToTF32(builder, rest, operands.front());
    return bits ? builder.CreateBitCast(bits, type) : nullptr;
  }

  SmallVector<StringRef> modifiers;
  rest.split(modifiers, '.');
  if (!all_of(modifiers, [](StringRef modifier) {
        return is_contained(
            {"approx", "full", "rn", "ftz", "f", "d", "f32", "f64"}, modifier);
      }))
    return nullptr;
  bool flushes = is_contained(modifiers, "ftz");
  if (flushes)
    for (Value *&operand : operands)
      operand = flushSubnormal(builder, operand);

  Value *x = operands.front(), *result = nullptr;
  if (mnemonic == "ex2" || mnemonic == "lg2")
    result = callLibm(builder, mnemonic == "ex2" ? "exp2" : "log2", x);
  else if (is_contained({"sin", "cos", "tanh", "sqrt", "fma"}, mnemonic))
    result = callLibm(builder, mnemonic, operands);
  else if (mnemonic == "rsqrt")
    result = invert(builder, callLibm(builder, "sqrt", x));
  else if (mnemonic == "rcp")
    result = invert(builder, x);
  else if (mnemonic == "div" && is_contained(modifiers, "approx"))
    result = builder.CreateFMul(
        x, flushSubnormal(builder, invert(builder, operands[1])));
  else if (mnemonic == "div")
    result = builder.CreateFDiv(x, operands[1]);
  else if (mnemonic == "add")
    result = builder.CreateFAdd(x, operands[1]);
  else if (mnemonic == "mul")
    result = builder.CreateFMul(x, operands[1]);
  else if (mnemonic == "fmax")
    result = builder.CreateMaxNum(x, operands[1]);
  else if (mnemonic == "fmin")
    result = builder.CreateMinNum(x, operands[1]);
  return result && flushes ? flushSubnormal(builder, result) : result;
}

Value *emulation::lowerMath(IRBuilder<> &builder, StringRef name,
                            ArrayRef<Value *> operands, Type *type) {
  if (operands.empty())
    return nullptr;
  if (name.consume_front("__nv_"))
    return lowerLibdevice(builder, name, to_vector(operands), type);
  if (name.consume_front("llvm.nvvm.") &&
      operands.front()->getType()->isFloatingPointTy())
    return lowerInstruction(builder, name, to_vector(operands), type);
  return nullptr;
}
