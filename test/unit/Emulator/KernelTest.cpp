//===- KernelTest.cpp - The faults of kernels, and their costs ------------===//

#include "Fixture.h"

#include "llvm/Support/FormatVariadic.h"

using namespace kiln;
using namespace kiln::emulator;
using enum Result;
using llvm::formatv;
using testing::Each;
using testing::ElementsAre;

using Kernels = EmulatorTest;

static constexpr int32_t kPoison = 0x7ff77ff7;
static constexpr const char *kShared = R"(
  @s = internal addrspace(3) global [64 x i32] undef, align 16
  @dynamic = external addrspace(3) global [0 x i8], align 16)";
static constexpr const char *kBarrier =
    "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)";
static constexpr const char *kWarpBarrier =
    "call void @llvm.nvvm.bar.warp.sync(i32 -1)";

/// Each thread stores its index, reads that of `t ^ partner`, and stores again.
static std::string exchange(int partner, StringRef before, StringRef after) {
  return formatv(R"(
    %own = getelementptr i32, ptr addrspace(3) @s, i32 %t
    %u = xor i32 %t, {0}
    %other = getelementptr i32, ptr addrspace(3) @s, i32 %u
    store i32 %t, ptr addrspace(3) %own
    {1}
    %v = load i32, ptr addrspace(3) %other
    {2}
    store i32 -1, ptr addrspace(3) %own
    store i32 %v, ptr addrspace(1) %mine)",
                 partner, before, after);
}

TEST_F(Kernels, FindsAMissingBarrierInEitherOrder) {
  for (const char *order : {"forward", "reverse"}) {
    auto check = [&](int partner, StringRef before, StringRef after) {
      start({{"ORDER", order}});
      Address out = allocate(256);
      Result result =
          run(load(exchange(partner, before, after), kShared), {1, 64}, out);
      if (result == Success)
        EXPECT_EQ(download(out, 64)[5], 5 ^ partner);
      return result;
    };
    EXPECT_OK(check(32, kBarrier, kBarrier));
    EXPECT_OK(check(1, kWarpBarrier, kWarpBarrier));
    EXPECT_TRUE(gives(check(1, "", kBarrier), LaunchFailed, "a race"));
    EXPECT_TRUE(gives(check(1, kBarrier, ""), LaunchFailed, "a race"));
    EXPECT_TRUE(
        gives(check(32, kWarpBarrier, kBarrier), LaunchFailed, "a race"));
  }
}

TEST_F(Kernels, ThreadsMayStoreOnlyTheSameValue) {
  for (StringRef target : {"ptr addrspace(3) @s", "ptr addrspace(1) %out"}) {
    start();
    Address out = allocate(4);
    EXPECT_OK(run(load("store i32 1, " + target.str(), kShared), {2}, out));
    EXPECT_TRUE(
        gives(run(load("store i32 %t, " + target.str(), kShared), {2}, out),
              LaunchFailed, "a race: it changes"));
  }
}

TEST_F(Kernels, FindsAChangeAfterEqualStoresInEitherOrder) {
  for (const char *order : {"forward", "reverse"}) {
    start({{"ORDER", order}});
    FunctionHandle function = load(R"(
      store i32 0, ptr addrspace(3) @s
      %leads = icmp eq i32 %t, 0
      br i1 %leads, label %change, label %end
    change:
      store i32 7, ptr addrspace(3) @s
      br label %end
    end:)",
                                   kShared);
    EXPECT_TRUE(gives(run(function, {1, 64}, allocate(4)), LaunchFailed,
                      "a race: it changes"));
  }
}

TEST_F(Kernels, FindsARaceBetweenBlocks) {
  FunctionHandle function = load(R"(
    %next = getelementptr i32, ptr addrspace(1) %mine, i32 1
    %v = load i32, ptr addrspace(1) %next
    store i32 %v, ptr addrspace(1) %mine)");
  EXPECT_TRUE(gives(run(function, {2, 1}, allocate(12)), LaunchFailed,
                    "another block wrote"));
}

TEST_F(Kernels, RunsInTheChosenOrder) {
  auto getTurns = [&](const char *order, Shape shape) {
    start({{"ORDER", order}});
    Address out = allocate(16);
    EXPECT_OK(run(load(R"(
      %turn = atomicrmw add ptr addrspace(1) %in, i32 1 syncscope("device") monotonic
      store i32 %turn, ptr addrspace(1) %mine)"),
                  shape, out, upload<int32_t>({0})));
    return download(out, 4);
  };
  EXPECT_THAT(getTurns("forward", {2, 2}), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(getTurns("reverse", {2, 2}), ElementsAre(3, 2, 1, 0));
  EXPECT_THAT(getTurns("mixed", {2, 2}), ElementsAre(2, 3, 1, 0));
  EXPECT_THAT(getTurns("mixed", {4, 1}), ElementsAre(2, 1, 3, 0));
}

TEST_F(Kernels, ChecksGlobalAccesses) {
  FunctionHandle function = load("store i32 %t, ptr addrspace(1) %mine");
  EXPECT_TRUE(gives(run(function, {2, 32}, allocate(255)), IllegalAddress,
                    "kernel k on GPU 0, block 1, thread 31, at st (site 0)"));
  start();
  function = load("store <4 x i32> zeroinitializer, ptr addrspace(1) %out");
  EXPECT_TRUE(gives(run(function, {1, 1}, allocate(64) + 8), MisalignedAddress,
                    "16 bytes"));
}

TEST_F(Kernels, ChecksOnlyTheLanesOfAMask) {
  FunctionHandle function = load(R"(
    call void @llvm.masked.store.v4i32.p1(<4 x i32> splat (i32 9),
      ptr addrspace(1) align 4 %out, <4 x i1> <i1 1, i1 0, i1 1, i1 0>))");
  Address out = allocate(12);
  EXPECT_OK(run(function, {1, 1}, out));
  EXPECT_THAT(download(out, 3), ElementsAre(9, kPoison, 9));
}

TEST_F(Kernels, SharedMemoryIsPoisonedAndBounded) {
  const char *body = R"(
    %a = getelementptr i32, ptr addrspace(3) @s, i32 %t
    %d = getelementptr i32, ptr addrspace(3) @dynamic, i32 %t
    %generic = addrspacecast ptr addrspace(3) %d to ptr
    %v = load i32, ptr addrspace(3) %a
    store i32 0, ptr addrspace(3) %a
    store i32 0, ptr %generic
    store i32 %v, ptr addrspace(1) %mine)";
  Address out = allocate(512);
  FunctionHandle function = load(body, kShared);
  EXPECT_OK(run(function, {2, 64, 256}, out));
  EXPECT_THAT(download(out, 128), Each(kPoison));
  EXPECT_TRUE(gives(run(function, {1, 65, 512}, out), IllegalAddress,
                    "at offset 256 in 256 bytes of static shared memory"));
  start();
  EXPECT_TRUE(gives(run(load(body, kShared), {1, 64, 252}, allocate(256)),
                    IllegalAddress, "252 bytes of dynamic shared memory"));
}

TEST_F(Kernels, FindsThreadsThatDoNotMeet) {
  auto check = [&](StringRef some, StringRef others) {
    start();
    return run(load(formatv(R"(
      %low = icmp ult i32 %t, 8
      br i1 %low, label %some, label %others
    some:
      {0}
      ret void
    others:
      {1})",
                            some, others)
                        .str()),
               {}, 0);
  };
  EXPECT_TRUE(gives(check(kBarrier, ""), IllegalInstruction,
                    "a divergent barrier: thread 8 has exited"));
  EXPECT_TRUE(gives(check(kBarrier, kBarrier), IllegalInstruction,
                    "thread 8 waits at bar.sync"));
  EXPECT_TRUE(
      gives(check(kWarpBarrier, ""), IllegalInstruction, "a lane is missing"));
  EXPECT_OK(check("call void @llvm.nvvm.bar.warp.sync(i32 255)", ""));
  EXPECT_TRUE(gives(check("call void @llvm.nvvm.bar.warp.sync(i32 1)", ""),
                    IllegalInstruction, "not in its mask"));
}

/// Commits a copy of 12 bytes in 16, and then one of 4, and reads `element`.
static std::string copyTwice(int pending, int element) {
  return formatv(R"(
    %second = getelementptr i32, ptr addrspace(3) @s, i32 4
    call void @llvm.nvvm.cp.async.cg.shared.global.16.s(ptr addrspace(3) @s,
                                              ptr addrspace(1) %in, i32 12)
    call void @llvm.nvvm.cp.async.commit.group()
    call void asm sideeffect "cp.async.ca.shared.global [$0], [$1], $2, $3;",
      "r,l,n,r"(ptr addrspace(3) %second, ptr addrspace(1) %in, i32 4, i32 4)
    call void @llvm.nvvm.cp.async.commit.group()
    call void @llvm.nvvm.cp.async.wait.group(i32 {0})
    %at = getelementptr i32, ptr addrspace(3) @s, i32 {1}
    %v = load i32, ptr addrspace(3) %at
    store i32 %v, ptr addrspace(1) %mine)",
                 pending, element);
}

TEST_F(Kernels, AnAsyncCopyLandsAtItsWait) {
  auto read = [&](int pending, int element) {
    Address out = allocate(4);
    EXPECT_OK(run(load(copyTwice(pending, element), kShared), {1, 1}, out,
                  upload<int32_t>({5, 6, 7})));
    return download(out, 1)[0];
  };
  EXPECT_EQ(read(1, 2), 7);
  EXPECT_EQ(read(1, 3), 0);
  EXPECT_EQ(read(0, 4), 5);
  EXPECT_TRUE(gives(
      run(load(copyTwice(1, 4), kShared), {1, 1}, allocate(4), allocate(12)),
      LaunchFailed, "has not been waited for"));
  start({{"RACES", "0"}});
  EXPECT_EQ(read(1, 4), kPoison);
}

TEST_F(Kernels, CountsBankConflicts) {
  struct Case {
    const char *type;
    int alignment, stride, conflicts;
  };
  for (auto [type, alignment, stride, conflicts] : {
           Case{"i32", 4, 0, 0}, // One word goes to all.
           {"i32", 4, 1, 0},
           {"i32", 4, 2, 1},   // 16 banks with two words each.
           {"i32", 4, 32, 31}, // One bank.
           {"i32", 4, 33, 0},
           {"i16", 2, 1, 0},
           {"i64", 8, 1, 0},
           {"i64", 8, 2, 2}, // Two passes for each half of the warp.
           {"<4 x i32>", 16, 1, 0},
           {"<4 x i32>", 16, 8, 28}, // Eight for each quarter.
           {"<8 x i32>", 16, 1,
            8}, // Two loads, each with two for each quarter.
       }) {
    start({{"COUNTERS", "1"}});
    EXPECT_OK(run(load(formatv(R"(
      %i = mul i32 %t, {1}
      %at = getelementptr {0}, ptr addrspace(3) @dynamic, i32 %i
      %v = load {0}, ptr addrspace(3) %at, align {2})",
                               type, stride, alignment)
                           .str(),
                       kShared),
                  {3, 32, 8192}, 0));
    EXPECT_EQ(getReported("kernels/k/sites/0/bank_conflicts"), 3 * conflicts)
        << type << " " << stride;
  }
}

TEST_F(Kernels, CountsConflictsOfMatricesInTheMainLoop) {
  // Rows 128 bytes apart share their banks, and rows 144 apart share none.
  for (auto [stride, conflicts] : {std::pair(128, 2 * 7), {144, 0}}) {
    start({{"COUNTERS", "1"}});
    EXPECT_OK(run(load(formatv(R"(
      %i = mul i32 %t, {0}
      %at = getelementptr i8, ptr addrspace(3) @dynamic, i32 %i
      %outside = load i32, ptr addrspace(3) %at
      br label %loop
    loop:
      %trip = phi i32 [0, %entry], [%next, %loop]
      {1}
      %m = call {{i32, i32} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x2.b16.p3(
          ptr addrspace(3) %at)
      %f = call float @llvm.fma.f32(float 0.0, float 0.0, float 0.0)
      %next = add i32 %trip, 1
      %more = icmp ult i32 %next, 5
      br i1 %more, label %loop, label %end
    end:)",
                               stride, kBarrier)
                           .str(),
                       kShared),
                  {1, 32, 8192}, 0));
    EXPECT_EQ(getReported("kernels/k/sites/0/main_loop"), 0);
    EXPECT_EQ(getReported("kernels/k/sites/1/main_loop"), 1);
    EXPECT_EQ(getReported("kernels/k/sites/1/shared_requests"), 5);
    EXPECT_EQ(getReported("kernels/k/sites/1/bank_conflicts"), 5 * conflicts);
  }
}

TEST_F(Kernels, CountsSectors) {
  struct Case {
    int stride, offset, sectors, minimum;
  };
  for (auto [stride, offset, sectors, minimum] : {Case{1, 0, 4, 4},
                                                  {1, 4, 5, 4},
                                                  {2, 0, 8, 4},
                                                  {8, 0, 32, 4},
                                                  {0, 0, 1, 1}}) {
    start({{"COUNTERS", "1"}});
    EXPECT_OK(run(load(formatv(R"(
      %i = mul i32 %t, {0}
      %at = getelementptr i32, ptr addrspace(1) %in, i32 %i
      %v = load i32, ptr addrspace(1) %at)",
                               stride)
                           .str()),
                  {}, 0, allocate(1024) + offset));
    EXPECT_EQ(getReported("kernels/k/sites/0/sectors"), sectors);
    EXPECT_EQ(getReported("kernels/k/sites/0/minimum_sectors"), minimum);
  }
}
