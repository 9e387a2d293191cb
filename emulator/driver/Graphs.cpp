//===- Graphs.cpp - Graphs, built by hand or by capture -------------------===//

#include "driver/Call.h"

#include <algorithm>

namespace kiln::emulator {

void failCapture(Capture &capture, Result result, const char *text) {
  capture.isInvalid = true;
  fail(result, text);
}

void State::checkUnsafeCall() {
  CaptureMode mode = getHostThread().captureMode;
  if (mode == CaptureMode::Relaxed)
    return;
  for (const auto &[handle, stream] : streams) {
    Capture *capture = stream.end.capture.get();
    if (!capture || capture->mode == CaptureMode::Relaxed)
      continue;
    if (capture->thread == std::this_thread::get_id() ||
        (mode == CaptureMode::Global && capture->mode == CaptureMode::Global))
      failCapture(*capture, Result::CaptureUnsupported,
                  "this call is not allowed while a stream is being captured");
  }
}

static void checkMode(CaptureMode mode) {
  if (mode < CaptureMode::Global || mode > CaptureMode::Relaxed)
    fail(Result::InvalidValue, int(mode), " is not a mode of capture");
}

Result cuThreadExchangeStreamCaptureMode(CaptureMode *mode) {
  return call(__func__, [&](State &state) {
    checkMode(deref(mode));
    std::swap(*mode, state.getHostThread().captureMode);
  });
}

Result cuStreamBeginCapture_v2(StreamHandle stream, CaptureMode mode) {
  return call(__func__, [&](State &state) {
    checkMode(mode);
    Stream &origin = state.getStream(stream);
    if (origin.isLegacy)
      fail(Result::CaptureUnsupported, "the default stream cannot be captured");
    if (origin.end.capture)
      fail(Result::IllegalState, "the stream is already being captured");
    auto capture = origin.end.capture = std::make_shared<Capture>();
    capture->origin = stream;
    capture->mode = mode;
    capture->thread = std::this_thread::get_id();
  });
}

/// Whether every node comes before one of `last`, or is one.
static bool isJoined(const Graph &graph, std::set<size_t> last) {
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    if (!last.contains(i))
      return false;
    last.insert(graph.nodes[i].after.begin(), graph.nodes[i].after.end());
  }
  return true;
}

Result cuStreamEndCapture(StreamHandle stream, GraphHandle *graph) {
  return call(__func__, [&](State &state) {
    deref(graph) = {};
    Position end = state.getStream(stream).end;
    if (!end.capture)
      fail(Result::IllegalState, "the stream is not being captured");
    Capture &capture = *end.capture;
    if (capture.origin != stream)
      failCapture(capture, Result::CaptureUnmatched,
                  "the capture began in another stream");
    if (capture.mode != CaptureMode::Relaxed &&
        capture.thread != std::this_thread::get_id())
      failCapture(capture, Result::CaptureWrongThread,
                  "the capture began on another thread");

    capture.hasEnded = true;
    for (auto &[handle, member] : state.streams)
      if (member.end.capture == end.capture)
        member.end = {member.end.work, nullptr, {}};
    if (capture.isInvalid)
      fail(Result::CaptureInvalidated, "an earlier error spoiled the capture");
    if (!isJoined(capture.graph, end.nodes))
      fail(Result::CaptureUnjoined,
           "the first stream has not waited for all the others");
    *graph = state.graphs.add(std::move(capture.graph));
  });
}

Result cuStreamIsCapturing(StreamHandle stream, CaptureStatus *status) {
  return call(__func__, [&](State &state) {
    const Stream &asked = state.getStream(stream);
    for (const auto &[handle, other] : state.streams)
      if (asked.isLegacy && other.context == asked.context &&
          other.waitsForLegacy && other.end.capture)
        fail(Result::CaptureImplicit,
             "the default stream would wait for one being captured");
    const Capture *capture = asked.end.capture.get();
    deref(status) = !capture             ? CaptureStatus::None
                    : capture->isInvalid ? CaptureStatus::Invalidated
                                         : CaptureStatus::Active;
  });
}

Result cuGraphCreate(GraphHandle *graph, unsigned flags) {
  return call(__func__, [&](State &state) {
    checkFlags(flags, 0);
    GraphHandle &result = deref(graph);
    result = state.graphs.add({});
  });
}

static void addNode(NodeHandle *result, Graph &graph, const NodeHandle *after,
                    size_t count, ContextRef context, Action action) {
  Node node{
      NodeHandle(getFreshHandle()), std::move(context), std::move(action), {}};
  for (size_t i = 0; i < count; ++i) {
    NodeHandle earlier = (&deref(after))[i];
    // Handles grow, so the nodes are sorted by them.
    auto found =
        std::ranges::lower_bound(graph.nodes, earlier, {}, &Node::handle);
    if (found == graph.nodes.end() || found->handle != earlier ||
        earlier == NodeHandle())
      fail(Result::InvalidValue, "a dependency is not a node of the graph");
    if (!node.after.insert(found - graph.nodes.begin()).second)
      fail(Result::InvalidValue, "a dependency is named twice");
  }
  deref(result) = node.handle;
  graph.nodes.push_back(std::move(node));
}

Result cuGraphAddKernelNode(NodeHandle *node, GraphHandle graph,
                            const NodeHandle *after, size_t count,
                            const KernelParameters *parameters) {
  return call(__func__, [&](State &state) {
    Action action = state.makeLaunch(deref(parameters));
    addNode(node, state.graphs.get(graph), after, count,
            state.functions.get(parameters->function).context, action);
  });
}

static Address getAddress(const CopyParameters::End &end, size_t bytes) {
  if (end.y || end.z || end.type == MemoryType::Array)
    fail(Result::NotSupported, "the emulator copies only lines of bytes");
  if (end.level || end.reserved || end.type < MemoryType::Host ||
      end.type > MemoryType::Unified ||
      (end.pitch && end.pitch < end.x + bytes))
    fail(Result::InvalidValue, "an end of the copy is not valid");
  return end.x + (end.type == MemoryType::Host
                      ? reinterpret_cast<Address>(end.host)
                      : end.device);
}

Result cuGraphAddMemcpyNode(NodeHandle *node, GraphHandle graph,
                            const NodeHandle *after, size_t count,
                            const CopyParameters *parameters,
                            ContextHandle context) {
  return call(__func__, [&](State &state) {
    const auto &[source, target, bytes, height, depth] = deref(parameters);
    if (!bytes || !height || !depth)
      fail(Result::InvalidValue, "a node cannot copy nothing");
    if (height > 1 || depth > 1)
      fail(Result::NotSupported, "the emulator copies only lines of bytes");
    addNode(node, state.graphs.get(graph), after, count,
            state.getContext(context),
            state.makeCopy(getAddress(target, bytes), target.type,
                           getAddress(source, bytes), source.type, bytes));
  });
}

Result cuGraphAddEmptyNode(NodeHandle *node, GraphHandle graph,
                           const NodeHandle *after, size_t count) {
  return call(__func__, [&](State &state) {
    addNode(node, state.graphs.get(graph), after, count, nullptr, nullptr);
  });
}

static void instantiate(State &state, ExecutableHandle &result,
                        GraphHandle graph) {
  result = state.executables.add(
      {state.getCurrentContext(), state.graphs.get(graph).nodes, nullptr});
}

Result cuGraphInstantiate_v2(ExecutableHandle *executable, GraphHandle graph,
                             NodeHandle *errorNode, char *log,
                             size_t logBytes) {
  return call(__func__, [&](State &state) {
    instantiate(state, deref(executable), graph);
  });
}

Result cuGraphInstantiateWithFlags(ExecutableHandle *executable,
                                   GraphHandle graph,
                                   unsigned long long flags) {
  return call(__func__, [&](State &state) {
    if (state.settings.driverVersion < 11040)
      fail(Result::NotSupported, "drivers before 11.4 lack this function");
    checkFlags(flags, 0);
    instantiate(state, deref(executable), graph);
  });
}

Result cuGraphLaunch(ExecutableHandle executable, StreamHandle stream) {
  return call(__func__, [&](State &state) {
    state.getCurrentContext();
    Executable &graph = state.executables.get(executable);
    Stream &queue = state.getStream(stream);
    if (queue.end.capture)
      failCapture(*queue.end.capture, Result::CaptureUnsupported,
                  "a graph cannot be launched into a capture");

    state.enqueue(queue, nullptr, {graph.last});
    std::vector<WorkRef> works;
    for (const Node &node : graph.nodes) {
      std::vector<WorkRef> after = {queue.end.work};
      for (size_t earlier : node.after)
        after.push_back(works[earlier]);
      works.push_back(
          state.makeWork(node.context ? node.context : queue.context,
                         node.action, std::move(after)));
    }
    state.enqueue(queue, nullptr, std::move(works));
    graph.last = queue.end.work;
    ++state.report.graphLaunches;
  });
}

Result cuGraphDestroy(GraphHandle graph) {
  auto body = [&](State &state) { state.graphs.remove(graph); };
  return call(__func__, body, CallKind::Cleanup);
}

Result cuGraphExecDestroy(ExecutableHandle executable) {
  auto body = [&](State &state) { state.executables.remove(executable); };
  return call(__func__, body, CallKind::Cleanup);
}

} // namespace kiln::emulator
