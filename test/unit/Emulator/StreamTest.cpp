//===- StreamTest.cpp - The order of work in streams and graphs -----------===//

#include "Fixture.h"

#include <thread>

using namespace kiln;
using namespace kiln::emulator;
using enum Result;

namespace {
class Streams : public EmulatorTest {
protected:
  void SetUp() override {
    EmulatorTest::SetUp();
    first = makeStream();
    second = makeStream();
    event = makeEvent();
    word = upload<int32_t>({0});
  }

  void set(StreamHandle stream, int value) {
    EXPECT_OK(cuMemsetD32Async(word, value, 1, stream));
  }
  void get(StreamHandle stream) {
    EXPECT_OK(cuMemcpyDtoHAsync_v2(&seen, word, 4, stream));
  }
  void order(StreamHandle before, StreamHandle after) {
    EXPECT_OK(cuEventRecord(event, before));
    EXPECT_OK(cuStreamWaitEvent(after, event, 0));
  }
  void replay(GraphHandle graph) {
    ExecutableHandle executable{};
    EXPECT_OK(cuGraphInstantiate_v2(&executable, graph, nullptr, nullptr, 0));
    EXPECT_OK(cuGraphDestroy(graph));
    EXPECT_OK(cuGraphLaunch(executable, first));
    EXPECT_OK(cuGraphExecDestroy(executable));
    EXPECT_OK(cuStreamSynchronize(first));
  }
  void capture(CaptureMode mode = CaptureMode::Global) {
    EXPECT_OK(cuStreamBeginCapture_v2(first, mode));
  }
  Result endCapture() { return cuStreamEndCapture(first, &graph); }

  StreamHandle first{}, second{};
  EventHandle event{};
  GraphHandle graph{};
  Address word = 0;
  int32_t seen = -1;
};
} // namespace

TEST_F(Streams, NothingRunsUntilTheHostWaits) {
  get(first);
  EXPECT_OK(cuStreamSynchronize(second));
  EXPECT_TRUE(gives(cuStreamQuery(first), NotReady));
  EXPECT_EQ(seen, -1);
  EXPECT_OK(cuStreamQuery(first));
  EXPECT_EQ(seen, 0);
}

TEST_F(Streams, AReadThatDoesNotWaitComesTooSoon) {
  for (bool waits : {false, true}) {
    set(first, 1 + waits);
    if (waits)
      order(first, second);
    get(second);
    EXPECT_OK(cuCtxSynchronize());
    EXPECT_EQ(seen, waits ? 2 : 0);
  }
}

TEST_F(Streams, AWriteThatDoesNotWaitComesTooSoon) {
  get(first);
  set(second, 1);
  order(second, first);
  EXPECT_OK(cuStreamSynchronize(first));
  EXPECT_EQ(seen, 1);
}

TEST_F(Streams, AWaitIsForTheRecordBeforeIt) {
  set(first, 1);
  order(first, second);
  set(first, 2);
  EXPECT_OK(cuEventRecord(event, first));
  get(second);
  EXPECT_OK(cuStreamSynchronize(second));
  EXPECT_EQ(seen, 1);
}

TEST_F(Streams, AnUploadReadsTheHostLate) {
  int32_t value = 1;
  EXPECT_OK(cuMemcpyHtoDAsync_v2(word, &value, 4, first));
  value = 2;
  EXPECT_OK(cuStreamSynchronize(first));
  EXPECT_EQ(download(word, 1)[0], 2);
}

TEST_F(Streams, OnlyBlockingStreamsWaitForTheDefaultOne) {
  int32_t value = 5;
  EXPECT_OK(cuMemcpyHtoD_v2(word, &value, 4));
  value = 6;
  for (unsigned flags : {kStreamNonBlocking, 0u}) {
    StreamHandle stream = makeStream(flags);
    get(stream);
    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(seen, flags ? 0 : 5);
  }
}

TEST_F(Streams, AFreeDoesNotWaitForOtherGPUs) {
  enter(1);
  StreamHandle remote = makeStream();
  get(remote);
  EXPECT_OK(cuMemFree_v2(word));
  EXPECT_TRUE(gives(cuStreamSynchronize(remote), IllegalAddress, "freed"));
}

TEST_F(Streams, ALongQueueNeedsNoDeepStack) {
  for (int i = 1; i <= 100000; ++i)
    cuMemsetD32Async(word, i, 1, first);
  EXPECT_OK(cuStreamSynchronize(first));
  EXPECT_EQ(download(word, 1)[0], 100000);
}

TEST_F(Streams, TimesOnlyEventsThatHaveHappened) {
  EventHandle untimed = makeEvent(kEventDisableTiming);
  float time = -1;
  EXPECT_OK(cuEventRecord(event, first));
  EXPECT_OK(cuEventRecord(untimed, first));
  EXPECT_TRUE(gives(cuEventElapsedTime(&time, event, event), NotReady));
  EXPECT_OK(cuEventSynchronize(untimed));
  EXPECT_TRUE(gives(cuEventElapsedTime(&time, event, untimed), InvalidHandle));
  EXPECT_OK(cuEventElapsedTime(&time, event, event));
  EXPECT_EQ(time, 0);
}

TEST_F(Streams, NodesWithNoEdgeRunInReverse) {
  FunctionHandle function = load("store i32 7, ptr addrspace(1) %mine");
  void *arguments[] = {&word, &word};
  KernelParameters kernel{function, {1, 1, 1}, {1, 1, 1},
                          0,        arguments, nullptr};
  CopyParameters copy{
      {0, 0, 0, 0, MemoryType::Device, nullptr, word, nullptr, nullptr, 0, 0},
      {0, 0, 0, 0, MemoryType::Host, &seen, 0, nullptr, nullptr, 0, 0},
      4,
      1,
      1};
  for (size_t edges : {0, 1}) {
    set(first, 0);
    NodeHandle writer{}, reader{};
    EXPECT_OK(cuGraphCreate(&graph, 0));
    EXPECT_OK(cuGraphAddKernelNode(&writer, graph, nullptr, 0, &kernel));
    NodeHandle twice[] = {writer, writer};
    EXPECT_TRUE(gives(cuGraphAddEmptyNode(&reader, graph, twice, 2),
                      InvalidValue, "twice"));
    EXPECT_OK(
        cuGraphAddMemcpyNode(&reader, graph, &writer, edges, &copy, context));
    replay(graph);
    EXPECT_EQ(seen, edges ? 7 : 0);
  }
  EXPECT_EQ(getReported("graph_launches"), 2);
}

TEST_F(Streams, CapturesAForkAndAJoin) {
  capture();
  set(first, 3);
  order(first, second);
  get(second);
  order(second, first);
  EXPECT_OK(endCapture());
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(seen, -1);
  replay(graph);
  EXPECT_EQ(seen, 3);
}

TEST_F(Streams, ACaptureMustJoinAndStandAlone) {
  capture();
  order(first, second);
  get(second);
  EXPECT_TRUE(gives(endCapture(), CaptureUnjoined));

  EXPECT_OK(cuEventRecord(event, second));
  capture();
  EXPECT_TRUE(gives(cuStreamWaitEvent(first, event, 0), CaptureIsolation));
  EXPECT_TRUE(gives(cuMemsetD8Async(word, 0, 1, first), CaptureInvalidated));
  EXPECT_TRUE(gives(endCapture(), CaptureInvalidated));
  EXPECT_TRUE(gives(endCapture(), IllegalState));
  EXPECT_TRUE(gives(cuStreamBeginCapture_v2({}, CaptureMode::Global),
                    CaptureUnsupported));

  capture();
  EXPECT_TRUE(gives(cuStreamSynchronize(first), CaptureUnsupported));
}

TEST_F(Streams, TheModeOfACaptureSaysWhoMayAllocate) {
  using enum CaptureMode;
  for (CaptureMode mode : {Global, ThreadLocal, Relaxed}) {
    capture(mode);
    Address address = 0;
    std::thread([&] {
      EXPECT_OK(cuCtxSetCurrent(context));
      EXPECT_EQ(cuMemAlloc_v2(&address, 4) == Success, mode != Global);
    }).join();
    EXPECT_EQ(cuMemAlloc_v2(&address, 4) == Success, mode == Relaxed);
    EXPECT_EQ(endCapture() == Success, mode == Relaxed);
  }
}
