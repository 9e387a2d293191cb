//===- Peaks.cpp - The most that this machine can do ----------------------===//

#include "kiln/Driver/Peaks.h"

#include "kiln/Emit/Link.h"
#include "kiln/Emit/MachineCode.h"
#include "kiln/Support/OutputFiles.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Support/Threading.h"

#include <chrono>
#include <dlfcn.h>
#include <future>

using namespace kiln;

namespace {
/// Makes `trips` trips, at least one, over memory that is aligned as a vector.
using Loop = void(const char *memory, int64_t trips);

/// Writes a function of that type.
class LoopBuilder : public llvm::IRBuilder<> {
public:
  LoopBuilder(llvm::Module &module, const Target &target, const Twine &name)
      : IRBuilder(module.getContext()),
        vector(
            llvm::FixedVectorType::get(getFloatTy(), target.vectorBytes / 4)) {
    function = llvm::Function::Create(
        llvm::FunctionType::get(getVoidTy(), {getPtrTy(), getInt64Ty()}, false),
        llvm::Function::ExternalLinkage, name, module);
    function->addFnAttr("target-cpu", target.getBaselineCPU());
    function->addFnAttr("target-features", target.getFeatureString());
    function->addFnAttr("tune-cpu", target.tuneCPU);
    SetInsertPoint(llvm::BasicBlock::Create(Context, "start", function));
  }

  llvm::Value *getTrips() const { return function->getArg(1); }

  /// These are volatile, so that LLVM neither merges nor drops anything.
  llvm::Value *read(llvm::Value *index) {
    return CreateLoad(vector, CreateGEP(vector, function->getArg(0), index),
                      /*isVolatile=*/true);
  }
  void keep(llvm::Value *value, llvm::Value *place) {
    CreateStore(value, place, /*isVolatile=*/true);
  }

  void loop(function_ref<void(llvm::Value *trip)> body) {
    llvm::BasicBlock *before = GetInsertBlock();
    auto *inside = llvm::BasicBlock::Create(Context, "loop", function);
    auto *after = llvm::BasicBlock::Create(Context, "after", function);
    CreateBr(inside);
    SetInsertPoint(inside);
    llvm::PHINode *trip = CreatePHI(getInt64Ty(), 2);
    body(trip);
    llvm::Value *next = CreateAdd(trip, getInt64(1));
    trip->addIncoming(getInt64(0), before);
    trip->addIncoming(next, inside);
    CreateCondBr(CreateICmpSLT(next, getTrips()), inside, after);
    SetInsertPoint(after);
  }

  llvm::Type *vector;

private:
  llvm::Function *function;
};
} // namespace

/// How many parts of memory are read side by side. Which is fastest depends on
/// the prefetchers.
static constexpr int64_t kStreamCounts[] = {1, 4, 8};

/// Enough independent sums to hide the latency of every FMA unit.
static int64_t countSums(const Target &target) {
  return target.vectorRegisters * 3 / 4;
}

static std::string getReaderName(int64_t streams) {
  return ("read" + Twine(streams)).str();
}

static void addMultiplier(llvm::Module &module, const Target &target) {
  LoopBuilder b(module, target, "multiply");
  llvm::Value *result = b.CreateAlloca(b.vector);
  llvm::Value *factor = b.read(b.getInt64(0));
  SmallVector<llvm::Value *> sums(countSums(target));
  for (llvm::Value *&sum : sums)
    b.CreateStore(b.read(b.getInt64(0)), sum = b.CreateAlloca(b.vector));
  b.loop([&](llvm::Value *) {
    for (llvm::Value *sum : sums) {
      llvm::Value *old = b.CreateLoad(b.vector, sum);
      b.CreateStore(b.CreateIntrinsic(llvm::Intrinsic::fmuladd, {b.vector},
                                      {old, factor, old}),
                    sum);
    }
  });
  for (llvm::Value *sum : sums)
    b.keep(b.CreateLoad(b.vector, sum), result);
  b.CreateRetVoid();
}

static void addReader(llvm::Module &module, const Target &target,
                      int64_t streams) {
  LoopBuilder b(module, target, getReaderName(streams));
  b.loop([&](llvm::Value *trip) {
    for (int64_t stream : llvm::seq(streams))
      b.read(b.CreateAdd(b.CreateMul(b.getInt64(stream), b.getTrips()), trip));
  });
  b.CreateRetVoid();
}

static Error writeLoops(const Target &target, StringRef library) {
  llvm::LLVMContext context;
  llvm::Module module("peaks", context);
  module.setPICLevel(llvm::PICLevel::BigPIC);
  addMultiplier(module, target);
  for (int64_t streams : kStreamCounts)
    addReader(module, target, streams);
  if (Error error = optimize(module, target))
    return error;
  Expected<TemporaryFile> draft = TemporaryFile::create();
  if (!draft)
    return draft.takeError();
  OutputFile object(std::move(*draft));
  if (Error error = object.write([&](llvm::raw_pwrite_stream &os) {
        writeCode(module, target, CodeFormat::Object, os);
      }))
    return error;
  return linkSharedLibrary(object.getDraftPath(), library);
}

/// The fewest seconds in which `threads` all did `work`, over some trials.
static double timeBest(int threads, function_ref<void(int thread)> work) {
  using Clock = std::chrono::steady_clock;
  constexpr int kTrials = 8;
  Clock::duration best = Clock::duration::max();
  for (int trial = 0; trial < kTrials; ++trial) {
    Clock::time_point start = Clock::now();
    std::vector<std::future<void>> others;
    for (int thread = 1; thread < threads; ++thread)
      others.push_back(
          std::async(std::launch::async | std::launch::deferred, work, thread));
    work(0);
    for (std::future<void> &other : others)
      other.wait();
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count();
}

Expected<Peaks> kiln::measurePeaks(const Target &target, int threads) {
  Expected<TemporaryFile> file = TemporaryFile::create();
  if (!file)
    return file.takeError();
  if (Error error = writeLoops(target, file->getPath()))
    return error;
  void *library = dlopen(file->getPath().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return makeError("cannot load the loops that measure this machine: " +
                     escapeUnprintable(dlerror()));
  llvm::scope_exit close([&] { dlclose(library); });
  auto find = [&](const std::string &name) {
    return reinterpret_cast<Loop *>(dlsym(library, name.c_str()));
  };

  // Together, the threads' shares of memory are too large for the caches.
  constexpr int64_t kLeastBytes = 256 << 20, kLeastShare = 16 << 20;
  constexpr int64_t kTrips = 4'000'000;
  struct alignas(4096) Page {
    float zeros[1024];
  };
  threads = std::min<int>(threads,
                          llvm::hardware_concurrency().compute_thread_count());
  std::vector<std::vector<Page>> shares(threads);
  for (std::vector<Page> &share : shares)
    share.resize(std::max(kLeastBytes / threads, kLeastShare) / sizeof(Page));
  auto time = [&](Loop *loop, int64_t trips) {
    return timeBest(threads, [&](int thread) {
      loop(reinterpret_cast<const char *>(shares[thread].data()), trips);
    });
  };

  Peaks peaks;
  int64_t lanes = target.vectorBytes / 4;
  peaks.flops = double(2 * lanes * countSums(target) * kTrips * threads) /
                time(find("multiply"), kTrips);
  int64_t vectors = std::ssize(shares[0]) * sizeof(Page) / target.vectorBytes;
  for (int64_t streams : kStreamCounts) {
    // Parts that are a power of two apart would compete for the same sets.
    int64_t trips = vectors / streams - 67;
    double bytes = double(trips * streams * target.vectorBytes * threads);
    peaks.bytes = std::max(peaks.bytes,
                           bytes / time(find(getReaderName(streams)), trips));
  }
  return peaks;
}
