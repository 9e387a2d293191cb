//===- DriverTest.cpp - Contexts, memory, modules and settings ------------===//

#include "Fixture.h"

#include <thread>

using namespace kiln;
using namespace kiln::emulator;
using enum Result;
using testing::Each;

using Driver = EmulatorTest;

TEST_F(Driver, NeedsInitAndADevice) {
  configure({{"GPUS", "0"}, {"DRIVER_VERSION", "10020"}});
  int number = 0;
  EXPECT_OK(cuDriverGetVersion(&number));
  EXPECT_EQ(number, 10020);
  EXPECT_TRUE(gives(cuInit(0), NoDevice));
  EXPECT_TRUE(gives(cuDeviceGetCount(&number), NotInitialized));

  start({{"GPUS", "3"}, {"CAPABILITY", "86"}});
  EXPECT_OK(cuDeviceGetCount(&number));
  EXPECT_EQ(number, 3);
  EXPECT_TRUE(gives(cuDeviceGet(&number, 3), InvalidDevice));
  EXPECT_OK(cuDeviceGetAttribute(&number, 76, 2));
  EXPECT_EQ(number, 6);
}

TEST_F(Driver, RefusesBadSettings) {
  for (auto [name, value] : {std::pair("GPUS", "two"),
                             {"GPUS", "-1"},
                             {"ORDER", "random"},
                             {"FAIL", "cuInit:"}}) {
    configure({{name, value}});
    EXPECT_TRUE(gives(cuInit(0), InvalidValue, name));
  }
}

TEST_F(Driver, EachThreadHasItsOwnContexts) {
  std::thread([&] {
    Address address = 0;
    EXPECT_TRUE(gives(cuMemAlloc_v2(&address, 4), InvalidContext));
    EXPECT_OK(cuCtxPushCurrent_v2(context));
    EXPECT_OK(cuMemAlloc_v2(&address, 4));
    EXPECT_OK(cuCtxPopCurrent_v2(nullptr));
    EXPECT_TRUE(gives(cuCtxPopCurrent_v2(nullptr), InvalidContext));
  }).join();
  allocate(4);
}

TEST_F(Driver, TheLastReleaseDestroysAContext) {
  EXPECT_EQ(enter(0), context);
  StreamHandle stream = makeStream();
  allocate(100);
  EXPECT_OK(cuDevicePrimaryCtxRelease_v2(0));
  EXPECT_EQ(getReported("live/device_bytes"), 100);
  EXPECT_EQ(getReported("live/streams"), 1);

  EXPECT_OK(cuDevicePrimaryCtxRelease_v2(0));
  EXPECT_EQ(getReported("live/device_bytes"), 0);
  EXPECT_EQ(getReported("live/left_to_contexts"), 2);
  EXPECT_TRUE(gives(cuCtxSynchronize(), ContextIsDestroyed));
  EXPECT_TRUE(gives(cuDevicePrimaryCtxRelease_v2(0), InvalidContext));
  enter(0);
  EXPECT_TRUE(gives(cuStreamSynchronize(stream), InvalidHandle));
}

TEST_F(Driver, RefusesHandlesOfAnotherContext) {
  FunctionHandle function = load("");
  EventHandle event = makeEvent();
  StreamHandle first = makeStream();
  enter(1);
  StreamHandle second = makeStream();
  EXPECT_TRUE(gives(cuEventRecord(event, second), InvalidHandle));
  EXPECT_TRUE(gives(launch(function, {}, 0, 0, first), InvalidHandle));
  EXPECT_TRUE(gives(cuModuleUnload(module), InvalidHandle));
  EXPECT_OK(cuStreamWaitEvent(second, event, 0));
  enter(0);
  EXPECT_TRUE(gives(launch(function, {}, 0, 0, second), InvalidHandle));
  EXPECT_OK(cuModuleUnload(module));
  EXPECT_TRUE(gives(launch(function, {}, 0), InvalidHandle));
}

TEST_F(Driver, MemoryStartsPoisonedAndRunsOut) {
  start({{"MEMORY", "1000"}});
  Address first = allocate(600), second = 0;
  EXPECT_EQ(first % 256, 0u);
  EXPECT_THAT(download<float>(first, 150), Each(testing::IsNan()));
  EXPECT_THAT(download<double>(first, 75), Each(testing::IsNan()));
  EXPECT_TRUE(gives(cuMemAlloc_v2(&second, 401), OutOfMemory));
  EXPECT_TRUE(gives(cuMemAlloc_v2(&second, 0), InvalidValue));
  EXPECT_TRUE(gives(cuMemFree_v2(first + 4), InvalidValue));
  EXPECT_OK(cuMemFree_v2(first));
  EXPECT_TRUE(gives(cuMemFree_v2(first), InvalidValue));
  EXPECT_NE(allocate(1000), first);
}

TEST_F(Driver, TheHostCannotTouchDeviceMemory) {
  auto *data = reinterpret_cast<volatile char *>(allocate(4));
  EXPECT_DEATH((void)*data, "the host read or wrote device memory");
  EXPECT_DEATH(*data = 1, "the host read or wrote device memory");
}

TEST_F(Driver, ChecksCopies) {
  char host[32] = {};
  Address a = allocate(16), b = allocate(16);
  EXPECT_TRUE(gives(cuMemcpyDtoH_v2(host, a + 1, 16), InvalidValue,
                    "at offset 1 in an allocation of 16 bytes"));
  EXPECT_TRUE(gives(cuMemcpyHtoD_v2(a, reinterpret_cast<void *>(b), 4),
                    InvalidValue, "is device memory"));
  EXPECT_TRUE(gives(cuMemcpyDtoD_v2(a, reinterpret_cast<Address>(host), 4),
                    InvalidValue, "neither device memory nor pinned"));
  EXPECT_TRUE(gives(cuMemcpyDtoD_v2(a, a + 4, 8), InvalidValue, "overlap"));
  EXPECT_TRUE(gives(cuMemsetD32_v2(a + 2, 0, 1), InvalidValue, "aligned"));
  ContextHandle other = enter(1);
  EXPECT_TRUE(gives(cuMemcpyPeerAsync(a, other, b, context, 4, {}),
                    InvalidValue, "is not on GPU 1"));
}

TEST_F(Driver, ReportsCopiesByDirection) {
  Address a = upload<int32_t>({1, 2, 3}), b = allocate(12);
  EXPECT_OK(cuMemcpyDtoD_v2(b, a, 8));
  EXPECT_OK(cuCtxSynchronize());
  ContextHandle other = enter(1);
  Address c = allocate(4);
  EXPECT_OK(cuMemcpyPeerAsync(c, other, b + 4, context, 4, {}));
  EXPECT_EQ(download(c, 1)[0], 2);
  EXPECT_EQ(getReported("copies/host_to_device/bytes"), 12);
  EXPECT_EQ(getReported("copies/within_device/bytes"), 8);
  EXPECT_EQ(getReported("copies/peer/bytes"), 4);
  EXPECT_EQ(getReported("copies/device_to_host/count"), 1);
}

TEST_F(Driver, AKernelNeedsPeerAccessToAnotherGPU) {
  for (bool enables : {true, false}) {
    start();
    Address remote = allocate(128);
    enter(1);
    FunctionHandle function = load("store i32 %t, ptr addrspace(1) %mine");
    if (!enables) {
      EXPECT_TRUE(gives(run(function, {}, remote), IllegalAddress, "on GPU 0"));
      continue;
    }
    EXPECT_OK(cuCtxEnablePeerAccess(context, 0));
    EXPECT_TRUE(
        gives(cuCtxEnablePeerAccess(context, 0), PeerAccessAlreadyEnabled));
    EXPECT_OK(run(function, {}, remote));
    EXPECT_EQ(getReported("launches/1"), 1);
  }
  start({{"PEER_ACCESS", "0"}});
  enter(1);
  EXPECT_TRUE(gives(cuCtxEnablePeerAccess(context, 0), PeerAccessUnsupported));
}

TEST_F(Driver, AKernelReachesPinnedMemoryButNotPageable) {
  FunctionHandle function = load("store i32 %t, ptr addrspace(1) %mine");
  void *pinned = nullptr;
  EXPECT_OK(cuMemHostAlloc(&pinned, 128, 0));
  EXPECT_OK(run(function, {}, reinterpret_cast<Address>(pinned)));
  EXPECT_EQ(static_cast<int32_t *>(pinned)[31], 31);
  int32_t pageable[32];
  EXPECT_TRUE(gives(run(function, {}, reinterpret_cast<Address>(pageable)),
                    IllegalAddress, "neither device memory nor pinned"));
}

TEST_F(Driver, AFaultSticksToItsContext) {
  FunctionHandle function = load("call void @llvm.trap()");
  EXPECT_OK(launch(function, {}, 0));
  EXPECT_TRUE(gives(cuCtxSynchronize(), LaunchFailed, "kernel k on GPU 0"));
  Address address = 0;
  EXPECT_TRUE(gives(cuMemAlloc_v2(&address, 4), LaunchFailed, "trapped"));
  EXPECT_OK(cuDevicePrimaryCtxRelease_v2(0));
  enter(0);
  EXPECT_OK(cuMemAlloc_v2(&address, 4));
}

TEST_F(Driver, EnforcesLaunchLimits) {
  start({{"CAPABILITY", "80"}});
  FunctionHandle function =
      load("store i32 0, ptr addrspace(3) @s",
           "@s = internal addrspace(3) global [1024 x i8] undef, align 4");
  for (Shape shape : {Shape{0, 1, 0},
                      {1u << 31, 1, 0},
                      {1, 0, 0},
                      {1, 1025, 0},
                      {1, 1, (47 << 10) + 1}})
    EXPECT_TRUE(gives(launch(function, shape, 0), InvalidValue));
  EXPECT_OK(run(function, {1, 1024, 47 << 10}, 0));
  EXPECT_TRUE(gives(
      cuFuncSetAttribute(function, kMaxDynamicSharedBytes, (162 << 10) + 1),
      InvalidValue));
  EXPECT_OK(cuFuncSetAttribute(function, kMaxDynamicSharedBytes, 162 << 10));
  EXPECT_OK(run(function, {1, 1, 162 << 10}, 0));
}

TEST_F(Driver, RefusesImagesThatItCannotRun) {
  EXPECT_TRUE(gives(cuModuleLoadData(&module, ".version 7.0"), InvalidImage,
                    "--emulate"));
  const void *image = llvm::cantFail(compile(""));
  // A real driver reads an image that is no binary as text.
  EXPECT_STREQ(static_cast<const char *>(image), "kiln emulator image");
  start({{"CAPABILITY", "75"}});
  EXPECT_TRUE(gives(cuModuleLoadData(&module, image), NoBinaryForGPU));
  start({{"DRIVER_VERSION", "10020"}});
  EXPECT_TRUE(gives(cuModuleLoadData(&module, image), UnsupportedPTXVersion));
}

TEST_F(Driver, FailsTheChosenCall) {
  start({{"FAIL", "cuMemAlloc_v2:2"}});
  Address address = allocate(4);
  EXPECT_TRUE(gives(cuMemAlloc_v2(&address, 4), OutOfMemory));
  EXPECT_OK(cuMemAlloc_v2(&address, 4));

  // Three calls start it. One that frees does so before it fails.
  start({{"FAIL", "5"}});
  EXPECT_TRUE(gives(cuMemFree_v2(allocate(4)), Unknown));
  EXPECT_EQ(getReported("live/device_allocations"), 0);
}

TEST_F(Driver, WritesItsReportWhenAContextEnds) {
  start({{"REPORT", path("report.json")}});
  EXPECT_OK(cuDevicePrimaryCtxRelease_v2(0));
  EXPECT_EQ(read("report.json"), kilnEmulatorReport() + std::string("\n"));
}
