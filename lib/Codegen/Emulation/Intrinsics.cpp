//===- Intrinsics.cpp - NVVM intrinsics as calls to the emulator ----------===//

#include "HostKernel.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/Regex.h"

using namespace kiln;
using namespace kiln::emulation;
using namespace llvm;
using emulator::Operation;
using emulator::Thread;

static Value *readRegister(ThreadBuilder &builder, StringRef name) {
  if (name == "tid.x")
    return builder.getField(offsetof(Thread, index));
  if (name == "ctaid.x")
    return builder.getField(offsetof(Thread, block));
  if (name == "ntid.x")
    return builder.getField(offsetof(Thread, threadCount));
  if (name == "nctaid.x")
    return builder.getField(offsetof(Thread, blockCount));
  if (name == "laneid")
    return builder.CreateAnd(readRegister(builder, "tid.x"), 31);
  if (name == "warpsize")
    return builder.getInt32(32);
  // Blocks and grids are lines.
  if (Regex("^n?(t|cta)id\\.[yz]$").match(name))
    return builder.getInt32(name.starts_with("n"));
  return nullptr;
}

namespace {
struct Meaning {
  Operation operation;
  int64_t size = 0;
};
} // namespace

/// `name` is what follows "llvm.nvvm.".
static std::optional<Meaning> getMeaning(StringRef name) {
  using enum Operation;
  if (name.consume_front("ldmatrix.sync.aligned.m8n8.x") &&
      name.contains(".b16"))
    return Meaning{name.contains(".trans") ? LoadMatrixTransposed : LoadMatrix,
                   name.front() - '0'};
  return StringSwitch<std::optional<Meaning>>(name)
      .Cases({"barrier.cta.sync.aligned.all", "barrier.cta.sync.all"},
             Meaning{Barrier})
      .Case("barrier.cta.red.and.aligned.all", Meaning{BarrierAnd})
      .Case("barrier.cta.red.or.aligned.all", Meaning{BarrierOr})
      .Case("barrier.cta.red.popc.aligned.all", Meaning{BarrierCount})
      .Case("bar.warp.sync", Meaning{WarpBarrier})
      .StartsWith("membar.", Meaning{Fence})
      .StartsWith("shfl.sync.idx.", Meaning{ShuffleIndex})
      .StartsWith("shfl.sync.up.", Meaning{ShuffleUp})
      .StartsWith("shfl.sync.down.", Meaning{ShuffleDown})
      .StartsWith("shfl.sync.bfly.", Meaning{ShuffleButterfly})
      .Case("vote.all.sync", Meaning{VoteAll})
      .Case("vote.any.sync", Meaning{VoteAny})
      .Case("vote.uni.sync", Meaning{VoteUniform})
      .Case("vote.ballot.sync", Meaning{VoteBallot})
      .StartsWith("cp.async.ca.shared.global.4", Meaning{CopyAsync, 4})
      .StartsWith("cp.async.ca.shared.global.8", Meaning{CopyAsync, 8})
      .StartsWith("cp.async.ca.shared.global.16", Meaning{CopyAsync, 16})
      .StartsWith("cp.async.cg.shared.global.16", Meaning{CopyAsync, 16})
      .Case("cp.async.commit.group", Meaning{CommitGroup})
      .Case("cp.async.wait.group", Meaning{WaitGroup})
      .Case("cp.async.wait.all", Meaning{WaitAll})
      .Case("mma.m16n8k16.row.col.f32.f32", Meaning{MultiplyF16, 16})
      .Case("mma.m16n8k8.row.col.f32.f32", Meaning{MultiplyF16, 8})
      .Case("mma.m16n8k16.row.col.bf16", Meaning{MultiplyBF16, 16})
      .Case("mma.m16n8k8.row.col.bf16", Meaning{MultiplyBF16, 8})
      .Case("mma.m16n8k8.row.col.tf32", Meaning{MultiplyTF32, 8})
      .Case("mma.m16n8k4.row.col.tf32", Meaning{MultiplyTF32, 4})
      .Default(std::nullopt);
}

/// Returns the name of the intrinsic that does what inline PTX does, and puts
/// the operands in its order. Returns nothing for any other text.
static std::string getIntrinsicName(StringRef text,
                                    SmallVectorImpl<Value *> &operands) {
  text = text.trim();
  SmallVector<StringRef> parts;
  if (Regex("^(cp\\.async\\.c[ag]\\.shared\\.global) \\[\\$0\\], ?\\[\\$1\\], "
            "?\\$2, ?\\$3;$")
          .match(text, &parts) &&
      operands.size() == 4 && isa<ConstantInt>(operands[2])) {
    uint64_t bytes = cast<ConstantInt>(operands[2])->getZExtValue();
    operands.erase(operands.begin() + 2);
    return ("llvm.nvvm." + parts[1] + "." + Twine(bytes)).str();
  }
  if (operands.size() != 1)
    return "";
  if (Regex("^cvt\\.(rna|rn|rz)\\.tf32\\.f32 \\$0, ?\\$1;$")
          .match(text, &parts))
    return ("llvm.nvvm.f2tf32." + parts[1]).str();
  if (Regex("^([a-z0-9]+\\.approx(\\.ftz)?\\.f32) \\$0, ?\\$1;$")
          .match(text, &parts))
    return ("llvm.nvvm." + parts[1]).str();
  return "";
}

/// Whether the host's back end can compile the call as it is.
static bool isPortable(const CallInst &call) {
  const auto *intrinsic = dyn_cast<IntrinsicInst>(&call);
  return intrinsic && !intrinsic->getCalledFunction()->isTargetIntrinsic() &&
         (call.doesNotAccessMemory() || intrinsic->isAssumeLikeIntrinsic());
}

Error emulation::lowerCall(ThreadBuilder &builder, CallInst &call) {
  auto replaceWith = [&](Value *value) {
    if (value)
      call.replaceAllUsesWith(value);
    call.eraseFromParent();
    return Error::success();
  };
  SmallVector<Value *> operands(call.args());
  Type *type = call.getType();
  // A GPU always fuses these.
  if (call.getIntrinsicID() == Intrinsic::fmuladd)
    return replaceWith(builder.CreateIntrinsic(type, Intrinsic::fma, operands));
  if (call.getIntrinsicID() == Intrinsic::trap)
    return replaceWith(builder.execute(Operation::Trap, {}, type));
  if (isPortable(call))
    return Error::success();

  auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand());
  std::string fullName =
      assembly ? getIntrinsicName(assembly->getAsmString(), operands)
               : call.getCalledOperand()->getName().str();
  if (Value *value = lowerMath(builder, fullName, operands, type))
    return replaceWith(value);

  if (StringRef name = fullName; name.consume_front("llvm.nvvm.")) {
    if (name.consume_front("read.ptx.sreg.")) {
      if (Value *value = readRegister(builder, name))
        return replaceWith(value);
    } else if (std::optional<Meaning> meaning = getMeaning(name)) {
      auto [operation, size] = *meaning;
      if (operation == Operation::CopyAsync && operands.size() == 2)
        operands.push_back(builder.getInt32(size));
      int64_t alignment = operation == Operation::CopyAsync ? size : 16;
      return replaceWith(
          builder.execute(operation, operands, type, size, alignment));
    }
  }
  if (assembly)
    return makeError("the inline PTX '" + assembly->getAsmString() + "'");
  return makeError("a call to " + fullName);
}
