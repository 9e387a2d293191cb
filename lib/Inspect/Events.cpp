//===- Events.cpp - TensorBoard's event files -----------------------------===//
//
// A file is a series of Event messages, each after its length. Both carry a
// checksum. So few fields are written that they are encoded here directly.
//
//===----------------------------------------------------------------------===//

#include "kiln/Inspect/Events.h"

#include "kiln/Inspect/Amounts.h"
#include "kiln/Support/Checksum.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

#include <bit>
#include <chrono>
#include <cmath>

using namespace kiln;
using namespace kiln::inspect;
using Kind = Dataflow::Kind;

//===----------------------------------------------------------------------===//
// Protocol buffers
//===----------------------------------------------------------------------===//

template <typename T>
static std::string toBytes(T value) {
  std::string bytes(sizeof(T), 0);
  llvm::support::endian::write(bytes.data(), value, llvm::endianness::little);
  return bytes;
}

static std::string toVarint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7)
    bytes += char(value | 0x80);
  return bytes + char(value);
}

/// Each gives a field by its number, and a message is the sum of its fields.
static std::string putInteger(int field, int64_t value) {
  return toVarint(field << 3) + toVarint(value);
}
static std::string putDouble(int field, double value) {
  return toVarint(field << 3 | 1) + toBytes(std::bit_cast<uint64_t>(value));
}
static std::string putFloat(int field, float value) {
  return toVarint(field << 3 | 5) + toBytes(std::bit_cast<uint32_t>(value));
}
static std::string putBytes(int field, StringRef bytes) {
  return toVarint(field << 3 | 2) + toVarint(bytes.size()) + bytes.str();
}
/// A reader refuses a whole message for a string that is not UTF-8.
static std::string putText(int field, StringRef text) {
  return putBytes(field, escapeUnprintable(text));
}

namespace {
enum EventField {
  WallTime = 1,
  Step,
  FileVersion,
  GraphDef,
  Summary,
  SessionLog = 7
};
enum ValueField { Tag = 1, SimpleValue, Histogram = 5 };
enum HistogramField { Min = 1, Max, Count, Sum, SumOfSquares, Limit, Bucket };
enum NodeField { Name = 1, Op, Input, DeviceName, Attribute };
enum AttributeField { List = 1, Text, Type = 6, ShapeOf };
} // namespace

//===----------------------------------------------------------------------===//
// Records
//===----------------------------------------------------------------------===//

static std::chrono::microseconds getTime() {
  return std::chrono::duration_cast<std::chrono::microseconds>(
      std::chrono::system_clock::now().time_since_epoch());
}

void Events::addEvent(int64_t step, int field, StringRef payload) {
  std::string event = putDouble(WallTime, double(getTime().count()) / 1e6) +
                      putInteger(Step, step) + putBytes(field, payload);
  for (const std::string &part : {toBytes<uint64_t>(event.size()), event})
    bytes += part + toBytes(maskCRC(computeCRC32C(part)));
}

Events::Events() { addEvent(0, FileVersion, "brain.Event:2"); }

void Events::startAt(int64_t step) {
  constexpr int kStatus = 1, kStart = 1;
  addEvent(step, SessionLog, putInteger(kStatus, kStart));
}

void Events::addScalar(StringRef tag, int64_t step, double value) {
  addEvent(
      step, Summary,
      putBytes(1, putText(Tag, tag) + putFloat(SimpleValue, float(value))));
}

static void forEachFinite(const Tensor &values, auto visit) {
  auto offer = [&](double x) {
    if (std::isfinite(x))
      visit(x);
  };
  if (values.getDType() == DType::F32)
    llvm::for_each(values.getValues<float>(), offer);
  else
    for (int64_t i = 0; i < values.getNumElements(); ++i)
      offer(values.getAsDouble(i));
}

void Events::addHistogram(StringRef tag, int64_t step, const Tensor &values) {
  constexpr int kBuckets = 64;
  double low = HUGE_VAL, high = -HUGE_VAL, count = 0, sum = 0, squares = 0;
  forEachFinite(values, [&](double x) {
    low = std::min(low, x);
    high = std::max(high, x);
    count += 1;
    sum += x;
    squares += x * x;
  });
  if (count == 0)
    return;
  // The width is taken in parts, since that of the whole may overflow.
  double width = high / kBuckets - low / kBuckets;
  std::vector<int64_t> buckets(std::isnormal(width) ? kBuckets : 1);
  double scale = buckets.size() > 1 ? 1 / width : 0;
  forEachFinite(values, [&](double x) {
    ++buckets[std::min(size_t(x * scale - low * scale), buckets.size() - 1)];
  });
  std::string histogram = putDouble(Min, low) + putDouble(Max, high) +
                          putDouble(Count, count) + putDouble(Sum, sum) +
                          putDouble(SumOfSquares, squares);
  for (auto [index, size] : llvm::enumerate(buckets))
    histogram += putDouble(Limit, index + 1 == buckets.size()
                                      ? high
                                      : low + width * double(index + 1)) +
                 putDouble(Bucket, double(size));
  addEvent(step, Summary,
           putBytes(1, putText(Tag, tag) + putBytes(Histogram, histogram)));
}

Expected<std::string> inspect::createEventPath(StringRef folder) {
  std::error_code code = llvm::sys::fs::create_directories(folder);
  if (!code && !llvm::sys::fs::is_directory(folder))
    code = std::make_error_code(std::errc::not_a_directory);
  if (code)
    return makeError("--logdir: cannot make the folder " + quote(folder) +
                     ": " + code.message());
  int64_t time = getTime().count();
  return llvm::formatv("{0}/events.out.tfevents.{1:d10}.{2:d6}.{3}.kiln",
                       folder, time / 1000000, time % 1000000,
                       llvm::sys::Process::getProcessId())
      .str();
}

//===----------------------------------------------------------------------===//
// The graph
//===----------------------------------------------------------------------===//

static std::string putAttribute(StringRef key, StringRef value) {
  return putBytes(Attribute, putBytes(1, key) + putBytes(2, value));
}

static std::string putNote(StringRef key, StringRef text) {
  return text.empty() ? "" : putAttribute(key, putText(Text, text));
}

/// An open size is unknown to TensorBoard, so the types are given as text too.
static std::string putOutputs(ArrayRef<TensorSpec> outputs) {
  std::string shapes;
  SmallVector<std::string> types;
  for (const TensorSpec &output : outputs) {
    std::string sizes;
    for (Dim size : output.shape)
      sizes += putBytes(2, putInteger(1, size.asConstant().value_or(-1)));
    shapes += putBytes(ShapeOf, sizes);
    types.push_back(describeType(output.type, output.shape));
  }
  return outputs.empty()
             ? ""
             : putAttribute("_output_shapes", putBytes(List, shapes)) +
                   putNote("type", llvm::join(types, ", "));
}

namespace {
/// Gives names that are distinct, and that do not read as "^node" or "node:1".
class Namer {
public:
  std::string add(StringRef scope, StringRef own) {
    std::string stem = escapeUnprintable(
        (scope + (scope.empty() ? "" : "/") + (own.empty() ? "_" : own)).str());
    if (stem.front() == '^')
      stem.insert(0, "_");
    if (StringRef head = StringRef(stem).rtrim("0123456789");
        head.ends_with(":") && head.size() < stem.size())
      stem[head.size() - 1] = '_';
    std::string name = stem;
    while (!taken.insert(name).second)
      name = stem + "_" + std::to_string(++numbers[stem]);
    return name;
  }

private:
  llvm::StringSet<> taken;
  llvm::StringMap<int> numbers;
};
} // namespace

void Events::addGraph(const Dataflow &flow) {
  Namer namer;
  std::vector<std::string> names, inputs;
  for (const Dataflow::Vertex &vertex : flow.vertices)
    names.push_back(namer.add(flow.getPath(vertex.group),
                              vertex.name.empty() && !vertex.ops.empty()
                                  ? vertex.ops.front()
                                  : vertex.name));

  std::string graph;
  llvm::StringMap<std::string> weights;
  std::vector<SmallVector<TensorSpec, 0>> outputs(names.size());
  for (const Dataflow::Vertex &vertex : flow.vertices) {
    std::string &fields = inputs.emplace_back();
    for (const Dataflow::Edge &edge : vertex.inputs) {
      SmallVector<TensorSpec, 0> &known = outputs[edge.source];
      std::string name = names[edge.source];
      if (edge.role == Dataflow::Edge::Order)
        name.insert(0, "^");
      if (edge.tensor) {
        size_t port = llvm::find_if(known,
                                    [&](const TensorSpec &other) {
                                      return other.type == edge.tensor->type &&
                                             other.shape == edge.tensor->shape;
                                    }) -
                      known.begin();
        if (port == known.size())
          known.push_back(*edge.tensor);
        if (port > 0)
          name += ":" + std::to_string(port);
      }
      fields += putBytes(Input, name);
    }
    // A weight lies beside its first reader.
    for (const Dataflow::Weight &weight : vertex.weights) {
      StringRef key = weight.tensor.name;
      std::string &name = weights[key];
      if (name.empty()) {
        name = namer.add(flow.getPath(vertex.group),
                         key.substr(key.rfind('/') + 1));
        graph += putBytes(
            1, putBytes(Name, name) +
                   putText(Op, weight.isVariable ? "VariableV2" : "Const") +
                   putOutputs(weight.tensor) + putNote("name", key));
      }
      fields += putBytes(Input, name);
    }
  }
  for (auto [vertex, name, fields, types] :
       llvm::zip_equal(flow.vertices, names, inputs, outputs)) {
    std::string op = vertex.kind == Kind::Input    ? "Placeholder"
                     : vertex.kind == Kind::Output ? "Output"
                     : vertex.ops.empty() ? vertex.kernel
                                          : llvm::join(vertex.ops, "+");
    graph += putBytes(
        1,
        putBytes(Name, name) + putText(Op, op) + fields +
            (vertex.device ? putText(DeviceName, getDeviceName(*vertex.device))
                           : "") +
            putOutputs(types) + putNote("node", vertex.node) +
            putNote("kernel", vertex.kernel) +
            putNote("includes", llvm::join(vertex.merged, ", ")) +
            putNote("writes", llvm::join(vertex.writes, ", ")) +
            putNote("flops", vertex.flops == 0 ? "" : vertex.flops.str()));
  }
  addEvent(0, GraphDef, graph);
}
