//===- Math.cpp - A GPU's arithmetic, on the host -------------------------===//

#include "HostKernel.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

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

/// `narrow` rounds to nearest even, in a 16-bit format with `fraction` bits.
/// Adding the rounded significand to the exponent lets it carry.
static constexpr StringLiteral kHalfConversions = R"(
define private i16 @narrow(double %x, i64 %fraction) nounwind {
  %bits = bitcast double %x to i64
  %bias = lshr i64 16383, %fraction
  %unit = shl i64 1, %fraction
  %infinity = sub i64 32768, %unit
  %top = lshr i64 %bits, 52
  %field = and i64 %top, 2047
  %unbiased = sub i64 %field, 1023
  %exponent = add i64 %unbiased, %bias
  %normal = call i64 @llvm.smax.i64(i64 %exponent, i64 1)
  %lost = sub i64 %normal, %exponent
  %dropped = sub i64 52, %fraction
  %wanted = add i64 %dropped, %lost
  %shift = call i64 @llvm.umin.i64(i64 %wanted, i64 63)
  %low = and i64 %bits, u0xfffffffffffff
  %significand = or i64 %low, u0x10000000000000
  %kept = lshr i64 %significand, %shift
  %odd = and i64 %kept, 1
  %spare = sub i64 64, %shift
  %belowHalf = lshr i64 u0x7fffffffffffffff, %spare
  %nudge = add i64 %belowHalf, %odd
  %nudged = add i64 %significand, %nudge
  %rounded = lshr i64 %nudged, %shift
  %base = sub i64 %normal, 1
  %placed = shl i64 %base, %fraction
  %sum = add i64 %placed, %rounded
  %finite = call i64 @llvm.umin.i64(i64 %sum, i64 %infinity)
  %isNaN = fcmp uno double %x, %x
  %magnitude = select i1 %isNaN, i64 32767, i64 %finite
  %high = lshr i64 %bits, 48
  %sign = and i64 %high, 32768
  %all = or i64 %sign, %magnitude
  %result = trunc i64 %all to i16
  ret i16 %result
}
define half @__truncdfhf2(double %x) nounwind {
  %bits = call i16 @narrow(double %x, i64 10)
  %result = bitcast i16 %bits to half
  ret half %result
}
define half @__truncsfhf2(float %x) nounwind {
  %wide = fpext float %x to double
  %result = call half @__truncdfhf2(double %wide)
  ret half %result
}
; Returned as a half, in the same register, since a back end may convert a bf16
; that it returns.
define half @__truncdfbf2(double %x) nounwind {
  %bits = call i16 @narrow(double %x, i64 7)
  %result = bitcast i16 %bits to half
  ret half %result
}
define half @__truncsfbf2(float %x) nounwind {
  %wide = fpext float %x to double
  %result = call half @__truncdfbf2(double %wide)
  ret half %result
}
define float @__extendhfsf2(half %x) nounwind {
  %short = bitcast half %x to i16
  %bits = sext i16 %short to i32
  %shifted = shl i32 %bits, 13
  %placed = and i32 %shifted, u0x8fffe000
  %small = bitcast i32 %placed to float
  %finite = fmul float %small, 0x46F0000000000000 ; 2^112
  %specialBits = or i32 %placed, u0x7f800000
  %special = bitcast i32 %specialBits to float
  %exponent = and i32 %bits, u0x7c00
  %isSpecial = icmp eq i32 %exponent, u0x7c00
  %result = select i1 %isSpecial, float %special, float %finite
  ret float %result
}
define double @__extendhfdf2(half %x) nounwind {
  %single = call float @__extendhfsf2(half %x)
  %result = fpext float %single to double
  ret double %result
}
)";

void emulation::defineHalfConversions(Module &module) {
  SMDiagnostic diagnostic;
  std::unique_ptr<Module> conversions =
      parseAssemblyString(kHalfConversions, diagnostic, module.getContext());
  assert(conversions && "the text is valid");
  conversions->setDataLayout(module.getDataLayout());
  SmallVector<std::string> names;
  for (const Function &function : *conversions)
    if (!function.isDeclaration() && function.hasExternalLinkage())
      names.push_back(function.getName().str());
  Linker::linkModules(module, std::move(conversions));
  // Nothing calls them until the back end does.
  for (StringRef name : names) {
    Function *function = module.getFunction(name);
    function->setLinkage(GlobalValue::InternalLinkage);
    appendToCompilerUsed(module, function);
  }
}
