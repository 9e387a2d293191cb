//===- Target.cpp - The machine that code is for --------------------------===//

#include "kiln/Target/Target.h"

#include "kiln/Target/Variants.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include <cstdlib>
#include <mutex>
#include <unistd.h>

using namespace kiln;

/// The x86 extensions that kiln uses. The runtime has a test for each.
static constexpr const char *kX86Features[] = {
    "sse3",     "ssse3",    "sse4.1",   "sse4.2",  "popcnt",     "avx",
    "avx2",     "fma",      "f16c",     "bmi",     "bmi2",       "avx512f",
    "avx512vl", "avx512bw", "avx512dq", "avxvnni", "avx512vnni", "avx512bf16"};

/// The same for AArch64, besides NEON, which all have.
static constexpr const char *kAArch64Features[] = {"dotprod", "bf16"};

static const llvm::Target *lookUpBackEnd(const llvm::Triple &triple) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
  });
  std::string ignored;
  return llvm::TargetRegistry::lookupTarget(triple, ignored);
}

static void useWideVectors(Target &target) {
  target.vectorBytes = 64;
  target.vectorRegisters = 32;
}

static void describeX86(Target &target, function_ref<bool(StringRef)> has) {
  for (const char *feature : kX86Features)
    if (has(feature))
      target.features.emplace_back(feature);
  target.hasFMA = has("fma");
  target.hasHalfConversion = has("f16c");
  if (has("avx512f")) {
    useWideVectors(target);
    target.l2Bytes = 1 << 20;
  } else if (has("avx")) {
    target.vectorBytes = 32;
  }
  if (has(has("avx512f") ? "avx512vnni" : "avxvnni"))
    target.byteDot = ByteDot::UnsignedBySigned;
  target.hasBFloatDot = has("avx512bf16");
}

static void describeAArch64(Target &target, function_ref<bool(StringRef)> has) {
  target.features = {"neon"};
  for (const char *feature : kAArch64Features)
    if (has(feature))
      target.features.emplace_back(feature);
  if (has("dotprod"))
    target.byteDot = ByteDot::Signed;
  target.hasBFloatDot = has("bf16");
  target.vectorRegisters = 32;
  // With more, LLVM schedules loads so early that it spills accumulators.
  target.contractionUnroll = 1;
  target.hasFMA = true;
  target.hasHalfConversion = true;
}

static void measureHostCaches(Target &target) {
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0)
    target.l1Bytes = bytes;
  if (int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    target.l2Bytes = bytes;
#endif
}

Expected<Target> Target::get(StringRef tripleName, StringRef cpu) {
  if (isCPUList(cpu)) {
    Expected<SmallVector<Target, 0>> list = describeCPUList(tripleName, cpu);
    if (!list)
      return list.takeError();
    list->front().cpu = cpu.str();
    return list->front();
  }
  llvm::Triple triple(llvm::Triple::normalize(
      tripleName.empty() ? llvm::sys::getProcessTriple() : tripleName.str()));
  bool isX86 = triple.getArch() == llvm::Triple::x86_64;
  const llvm::Target *backEnd = lookUpBackEnd(triple);
  if (!backEnd || (!isX86 && triple.getArch() != llvm::Triple::aarch64) ||
      !triple.isOSLinux() || triple.isX32())
    return makeError("--triple " + tripleName +
                     " is not supported; use x86_64-linux-gnu or "
                     "aarch64-linux-gnu, or either with musl or android in "
                     "place of gnu");

  Target target;
  target.triple = triple.str();
  target.cpu = cpu.str();
  if (cpu == "native" && !target.isHostArchitecture())
    return makeError("--cpu native does not go with --triple " + tripleName +
                     "; name the CPU, or leave --cpu out");
  bool isHost = cpu == "native" || (cpu.empty() && target.isHostArchitecture());
  if (isHost)
    cpu = llvm::sys::getHostCPUName();
  else if (cpu.empty())
    cpu = isX86 ? "x86-64-v3" : "generic";

  std::unique_ptr<llvm::MCSubtargetInfo> subtarget(
      backEnd->createMCSubtargetInfo(triple, "", ""));
  if (!subtarget->isCPUStringValid(cpu))
    return makeError("--cpu " + cpu + " is not a CPU that LLVM knows for " +
                     triple.getArchName() + "; try " +
                     (isX86 ? "x86-64-v3 (AVX2), x86-64-v4 (AVX-512) or znver4"
                            : "generic, cortex-a76 or neoverse-n1"));
  target.tuneCPU = cpu.str();

  if (isX86 && isHost) {
    // A virtual machine may hide features that its CPU's name implies.
    llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
    describeX86(target, [&](StringRef name) { return host.lookup(name); });
  } else {
    subtarget.reset(backEnd->createMCSubtargetInfo(triple, cpu, ""));
    (isX86 ? describeX86 : describeAArch64)(target, [&](StringRef name) {
      return subtarget->checkFeatures(("+" + name).str());
    });
  }
  if (isHost)
    measureHostCaches(target);
  // Lets a machine without AVX-512 test the code made for it, since LLVM splits
  // vectors that are too wide, and missing dot products are spelled out.
  if (std::getenv("KILN_TEST_WIDE_VECTORS")) {
    useWideVectors(target);
    target.byteDot = ByteDot::UnsignedBySigned;
    target.hasBFloatDot = true;
  }
  return target;
}

bool Target::hasFeature(StringRef name) const {
  return llvm::is_contained(features, name);
}

bool Target::isHostArchitecture() const {
  return llvm::Triple(triple).getArch() ==
         llvm::Triple(llvm::sys::getProcessTriple()).getArch();
}

StringRef Target::getBaselineCPU() const {
  return llvm::Triple(triple).isX86() ? "x86-64" : "generic";
}

std::string Target::getFeatureString() const {
  return features.empty() ? "" : "+" + llvm::join(features, ",+");
}

std::unique_ptr<llvm::TargetMachine> Target::createMachine() const {
  llvm::Triple parsed(triple);
  llvm::TargetOptions options;
  // Only the generators fuse a multiply with an add, so rounding is theirs.
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard;
  return std::unique_ptr<llvm::TargetMachine>(
      lookUpBackEnd(parsed)->createTargetMachine(
          parsed, getBaselineCPU(), getFeatureString(), options,
          llvm::Reloc::PIC_, llvm::CodeModel::Small,
          llvm::CodeGenOptLevel::Default));
}
