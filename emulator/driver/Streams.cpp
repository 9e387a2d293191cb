//===- Streams.cpp - Streams, events, and when work runs ------------------===//
//
// Nothing runs until the host waits for it. Then only what that needs runs, and
// of two things that may go in either order, the one asked for later goes
// first. So a wait that is missing gives a wrong result every time.
//
//===----------------------------------------------------------------------===//

#include "driver/Call.h"

#include <algorithm>

namespace kiln::emulator {

Stream &State::getStream(StreamHandle handle) {
  if (handle > StreamHandle::PerThread) {
    Stream &stream = streams.get(handle);
    checkUsable(*stream.context);
    return stream;
  }
  Stream wanted;
  wanted.context = getCurrentContext();
  wanted.isLegacy = handle != StreamHandle::PerThread;
  wanted.waitsForLegacy = !wanted.isLegacy;
  if (!wanted.isLegacy)
    wanted.thread = std::this_thread::get_id();
  for (auto &[other, stream] : streams)
    if (stream.context == wanted.context &&
        stream.isLegacy == wanted.isLegacy && stream.thread == wanted.thread)
      return stream;
  return streams.get(streams.add(wanted));
}

WorkRef State::makeWork(ContextRef context, Action action,
                        std::vector<WorkRef> after) {
  std::erase_if(after,
                [](const WorkRef &work) { return !work || work->isDone; });
  std::ranges::sort(after, {}, &Work::number);
  auto work = std::make_shared<Work>();
  work->context = std::move(context);
  work->action = std::move(action);
  work->after = std::move(after);
  work->number = ++workCount;
  return pending[work->number] = work;
}

void State::enqueue(Stream &stream, Action action, std::vector<WorkRef> after) {
  Position &end = stream.end;
  if (end.capture) {
    if (end.capture->isInvalid)
      fail(Result::CaptureInvalidated, "an earlier error spoiled the capture");
    std::vector<Node> &nodes = end.capture->graph.nodes;
    nodes.push_back({{}, stream.context, std::move(action), end.nodes});
    end.nodes = {nodes.size() - 1};
    return;
  }

  after.push_back(end.work);
  for (auto &[handle, other] : streams) {
    if (other.context != stream.context ||
        !(stream.isLegacy ? other.waitsForLegacy
                          : stream.waitsForLegacy && other.isLegacy))
      continue;
    if (other.end.capture)
      failCapture(*other.end.capture, Result::CaptureImplicit,
                  "the default stream would wait for one being captured");
    after.push_back(other.end.work);
  }
  end.work = makeWork(stream.context, std::move(action), std::move(after));
}

void State::finish(const WorkRef &goal) {
  for (std::vector<WorkRef> path = {goal}; !path.empty();) {
    WorkRef work = path.back();
    if (!work->after.empty()) {
      path.push_back(std::move(work->after.back()));
      work->after.pop_back();
      continue;
    }
    path.pop_back();
    if (work->isDone)
      continue;

    Context &context = *work->context;
    try {
      if (work->action && context.references && !context.fault)
        work->action();
    } catch (Failure &failure) {
      context.fault = std::move(failure);
    }
    work->action = nullptr;
    work->isDone = true;
    work->doneAt = std::chrono::steady_clock::now();
    pending.erase(work->number);
    // What waited for work that failed would go on with bad data.
    if (context.fault && !path.empty() && !path.back()->context->fault)
      path.back()->context->fault = context.fault;
  }
}

void State::finishAll(const ContextRef &context) {
  std::vector<WorkRef> all;
  for (const auto &[number, work] : pending)
    if (work->context == context)
      all.push_back(work);
  finish(makeWork(context, nullptr, std::move(all)));
}

/// Waits for work, or with `onlyPolls` says the first time that it is not done.
static void await(State &state, const Position &position, bool onlyPolls) {
  const WorkRef &work = position.work;
  if (!work)
    return;
  if (onlyPolls && !work->isDone && !work->wasPolled) {
    work->wasPolled = true;
    fail(Result::NotReady, "the work is not done yet");
  }
  state.finish(work);
  checkUsable(*work->context);
}

static void awaitStream(State &state, StreamHandle handle, bool onlyPolls) {
  Stream &stream = state.getStream(handle);
  if (stream.end.capture)
    failCapture(*stream.end.capture, Result::CaptureUnsupported,
                "the stream is being captured");
  state.checkUnsafeCall();
  // The legacy stream is not done until those that it waits for are.
  if (stream.isLegacy && !onlyPolls)
    state.enqueue(stream, nullptr);
  await(state, stream.end, onlyPolls);
}

static Event &getUncapturedEvent(State &state, EventHandle handle) {
  Event &event = state.events.get(handle);
  checkUsable(*event.context);
  if (event.position.capture)
    failCapture(*event.position.capture, Result::CapturedEvent,
                "the event was last recorded in a capture");
  state.checkUnsafeCall();
  return event;
}

Result cuStreamCreate(StreamHandle *stream, unsigned flags) {
  return call(__func__, [&](State &state) {
    checkFlags(flags, kStreamNonBlocking);
    StreamHandle &result = deref(stream);
    Stream created;
    created.context = state.getCurrentContext();
    created.waitsForLegacy = !(flags & kStreamNonBlocking);
    result = state.streams.add(created);
  });
}

Result cuStreamDestroy_v2(StreamHandle stream) {
  auto body = [&](State &state) {
    if (const auto &capture = state.streams.get(stream).end.capture)
      capture->isInvalid = true;
    state.streams.erase(stream);
  };
  return call(__func__, body, CallKind::Cleanup);
}

Result cuStreamGetCtx(StreamHandle stream, ContextHandle *context) {
  return call(__func__, [&](State &state) {
    deref(context) = state.getStream(stream).context->handle;
  });
}

Result cuStreamSynchronize(StreamHandle stream) {
  auto body = [&](State &state) { awaitStream(state, stream, false); };
  return call(__func__, body, CallKind::Cleanup);
}

Result cuStreamQuery(StreamHandle stream) {
  return call(__func__,
              [&](State &state) { awaitStream(state, stream, true); });
}

/// Makes the stream part of the capture that `position` is in.
static void waitInCapture(Stream &stream, const Position &position) {
  Capture &capture = *position.capture;
  if (capture.hasEnded)
    fail(Result::InvalidValue, "the event was recorded in a capture now over");
  if (stream.isLegacy)
    failCapture(capture, Result::CaptureImplicit,
                "the default stream cannot join a capture");
  if (stream.end.capture && stream.end.capture != position.capture) {
    capture.isInvalid = true;
    failCapture(*stream.end.capture, Result::CaptureMerge,
                "the event is of another capture");
  }
  stream.end.capture = position.capture;
  stream.end.nodes.insert(position.nodes.begin(), position.nodes.end());
}

Result cuStreamWaitEvent(StreamHandle stream, EventHandle event,
                         unsigned flags) {
  return call(__func__, [&](State &state) {
    checkFlags(flags, 0);
    Stream &waiting = state.getStream(stream);
    const Position &position = state.events.get(event).position;
    if (position.capture)
      waitInCapture(waiting, position);
    else if (position.work && waiting.end.capture)
      failCapture(*waiting.end.capture, Result::CaptureIsolation,
                  "a capture cannot wait for work outside it");
    else if (position.work)
      state.enqueue(waiting, nullptr, {position.work});
  });
}

Result cuEventCreate(EventHandle *event, unsigned flags) {
  return call(__func__, [&](State &state) {
    constexpr unsigned kBlockingSync = 1;
    checkFlags(flags, kBlockingSync | kEventDisableTiming);
    EventHandle &result = deref(event);
    result = state.events.add(
        {state.getCurrentContext(), !(flags & kEventDisableTiming), {}});
  });
}

Result cuEventDestroy_v2(EventHandle event) {
  auto body = [&](State &state) { state.events.remove(event); };
  return call(__func__, body, CallKind::Cleanup);
}

Result cuEventRecord(EventHandle event, StreamHandle stream) {
  return call(__func__, [&](State &state) {
    Stream &recording = state.getStream(stream);
    Event &recorded = state.events.get(event);
    if (recorded.context != recording.context)
      fail(Result::InvalidHandle, "the event is of GPU ", recorded.context->gpu,
           " and the stream of GPU ", recording.context->gpu);
    if (!recording.end.capture)
      state.enqueue(recording, nullptr);
    recorded.position = recording.end;
  });
}

Result cuEventSynchronize(EventHandle event) {
  auto body = [&](State &state) {
    await(state, getUncapturedEvent(state, event).position, false);
  };
  return call(__func__, body, CallKind::Cleanup);
}

Result cuEventQuery(EventHandle event) {
  return call(__func__, [&](State &state) {
    await(state, getUncapturedEvent(state, event).position, true);
  });
}

Result cuEventElapsedTime(float *milliseconds, EventHandle start,
                          EventHandle end) {
  return call(__func__, [&](State &state) {
    auto getTime = [&](EventHandle handle) {
      const Event &event = getUncapturedEvent(state, handle);
      if (!event.hasTiming || !event.position.work)
        fail(Result::InvalidHandle,
             "an event has timing off, or was never recorded");
      if (!event.position.work->isDone)
        fail(Result::NotReady, "an event has not happened yet");
      return event.position.work->doneAt;
    };
    deref(milliseconds) =
        std::chrono::duration<float, std::milli>(getTime(end) - getTime(start))
            .count();
  });
}

} // namespace kiln::emulator
