//===- State.h - Everything that the driver keeps -------------------------===//

#ifndef KILN_EMULATOR_DRIVER_STATE_H
#define KILN_EMULATOR_DRIVER_STATE_H

#include "device/Executor.h"

#include <chrono>
#include <functional>
#include <set>
#include <thread>

namespace kiln::emulator {

/// The primary context of a GPU, from a first retain to the last release.
struct Context {
  ContextHandle handle{};
  int gpu = 0;
  int64_t references = 0;
  /// A bit for each GPU whose memory its kernels may use.
  uint64_t peers = 0;
  /// A fault, which every later call in the context reports.
  std::optional<Failure> fault;
};
using ContextRef = std::shared_ptr<Context>;

using Action = std::function<void()>;

/// Something that a GPU has been asked to do.
struct Work {
  ContextRef context;
  /// Empty for work that only waits.
  Action action;
  std::vector<std::shared_ptr<Work>> after;
  /// Work that was asked for later has a higher number.
  int64_t number = 0;
  bool isDone = false, wasPolled = false;
  std::chrono::steady_clock::time_point doneAt;
};
using WorkRef = std::shared_ptr<Work>;

struct Node {
  NodeHandle handle{};
  ContextRef context;
  Action action;
  /// Earlier nodes of the same graph.
  std::set<size_t> after;
};

struct Graph {
  std::vector<Node> nodes;
};

struct Executable {
  ContextRef context;
  std::vector<Node> nodes;
  /// Its launches never overlap.
  WorkRef last;
};

struct Capture {
  StreamHandle origin{};
  CaptureMode mode = CaptureMode::Global;
  std::thread::id thread;
  Graph graph;
  bool isInvalid = false, hasEnded = false;
};

/// A place in a stream: after some work, or after some nodes of a capture.
struct Position {
  WorkRef work;
  std::shared_ptr<Capture> capture;
  std::set<size_t> nodes;
};

struct Stream {
  ContextRef context;
  bool isLegacy = false, waitsForLegacy = false;
  /// Set for a default stream of one thread.
  std::thread::id thread;
  Position end;

  /// Whether it is a default stream, which the caller does not create.
  bool isImplicit() const { return isLegacy || thread != std::thread::id(); }
};

struct Event {
  ContextRef context;
  bool hasTiming = false;
  Position position;
};

struct Module {
  ContextRef context;
  const Image *image = nullptr;
  std::map<const Kernel *, FunctionHandle> functions;
};

struct Function {
  ContextRef context;
  const Kernel *kernel = nullptr;
  int64_t maxDynamicSharedBytes = 0;
};

/// Returns a number that no handle has had.
uintptr_t getFreshHandle();

template <typename Handle, typename T>
class Table : public std::map<Handle, T> {
public:
  explicit Table(const char *noun) : noun(noun) {}

  Handle add(T value) {
    return this->emplace(Handle(getFreshHandle()), std::move(value))
        .first->first;
  }
  T &get(Handle handle) {
    auto found = this->find(handle);
    if (found == this->end())
      fail(Result::InvalidHandle, Hex{uintptr_t(handle)}, " is not ", noun,
           ", or it has been destroyed");
    return found->second;
  }
  void remove(Handle handle) {
    get(handle);
    this->erase(handle);
  }

private:
  const char *noun;
};

/// What the driver keeps for each thread of the host.
struct HostThread {
  std::vector<ContextRef> contexts;
  CaptureMode captureMode = CaptureMode::Global;
};

struct State {
  // Contexts.cpp
  void checkGPU(int gpu) const;
  /// These fail if the context has been destroyed or has had a fault.
  ContextRef getContext(ContextHandle handle);
  ContextRef getCurrentContext();
  HostThread &getHostThread();

  // Streams.cpp
  Stream &getStream(StreamHandle handle);
  /// Adds to the stream, or to its capture.
  void enqueue(Stream &stream, Action action, std::vector<WorkRef> after = {});
  WorkRef makeWork(ContextRef context, Action action,
                   std::vector<WorkRef> after);
  /// Runs `work` and what it waits for, and nothing else.
  void finish(const WorkRef &work);
  void finishAll(const ContextRef &context);

  // Graphs.cpp
  /// Fails if a capture forbids calls that might synchronise.
  void checkUnsafeCall();

  // Modules.cpp and Copies.cpp: these check what can be checked at once.
  Action makeLaunch(const KernelParameters &parameters);
  Action makeCopy(Address target, MemoryType targetType, Address source,
                  MemoryType sourceType, uint64_t bytes);

  std::string getReport() const;
  void writeReport() const;

  Settings settings = Settings::read();
  Memory memory;
  Executor executor{settings, memory};
  Report report;
  bool isInitialized = false;
  uintptr_t identity = getFreshHandle();
  int64_t callCount = 0, workCount = 0;
  /// Allocations and handles that only the end of their context freed.
  int64_t leftToContexts = 0;

  std::map<int, ContextRef> primaryContexts;
  /// Work that nothing has had to wait for yet, by number.
  std::map<int64_t, WorkRef> pending;
  Table<StreamHandle, Stream> streams{"a stream"};
  Table<EventHandle, Event> events{"an event"};
  Table<ModuleHandle, Module> modules{"a module"};
  Table<FunctionHandle, Function> functions{"a function"};
  Table<GraphHandle, Graph> graphs{"a graph"};
  Table<ExecutableHandle, Executable> executables{"an executable graph"};
};

void checkUsable(const Context &context);
/// Spoils the capture, as any misuse of one does, and fails.
[[noreturn]] void failCapture(Capture &capture, Result result,
                              const char *text);

} // namespace kiln::emulator

#endif // KILN_EMULATOR_DRIVER_STATE_H
