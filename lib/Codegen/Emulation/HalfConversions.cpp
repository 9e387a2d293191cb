//===- HalfConversions.cpp - What LLVM expects of libgcc ------------------===//

#include "HostKernel.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace kiln;
using namespace llvm;

/// `narrow` rounds to nearest even, in a 16-bit format with `fraction` bits.
/// Adding the rounded significand to the exponent lets it carry.
static constexpr StringLiteral kNarrow = R"(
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
)";

/// For the format that libgcc calls {0}, which has {1} bits of fraction. A bf16
/// is returned as a half, in the same register, since a back end may convert a
/// bf16 that it returns.
static constexpr char kTruncations[] = R"(
define half @__truncdf{0}2(double %x) nounwind {{
  %bits = call i16 @narrow(double %x, i64 {1})
  %result = bitcast i16 %bits to half
  ret half %result
}

define half @__truncsf{0}2(float %x) nounwind {{
  %wide = fpext float %x to double
  %result = call half @__truncdf{0}2(double %wide)
  ret half %result
}
)";

static constexpr StringLiteral kExtensions = R"(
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
  std::string text = (kNarrow + formatv(kTruncations, "hf", 10).str() +
                      formatv(kTruncations, "bf", 7).str() + kExtensions)
                         .str();
  SMDiagnostic diagnostic;
  std::unique_ptr<Module> conversions =
      parseAssemblyString(text, diagnostic, module.getContext());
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
