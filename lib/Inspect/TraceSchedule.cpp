//===- TraceSchedule.cpp - The Dataflow of a host program -----------------===//
//
// An edge leads from the op that last wrote a buffer to each that reads it.
//
//===----------------------------------------------------------------------===//

#include "Tracer.h"

#include "Kiln/IR/Backward.h"
#include "Sched/IR/Call.h"
#include "Sched/IR/Exchange.h"
#include "Sched/IR/Profile.h"
#include "Sched/IR/Rows.h"

#include "llvm/ADT/MapVector.h"

using namespace kiln;
using namespace kiln::inspect;

namespace {
class ScheduleTracer : public Tracer {
public:
  ScheduleTracer(const Outline &outline, ArrayRef<std::string> variables)
      : Tracer(outline), variables(variables) {}

  void traceEntry(mlir::func::FuncOp entry);

private:
  void traceBlock(mlir::Block &block);
  void traceLaunch(sched::LaunchOp op);
  void traceBranch(sched::IfOp op);
  void traceLoop(Operation *op, size_t control);

  size_t add(Operation *op, StringRef name, Kind kind);
  void read(ValueRange buffers, size_t vertex);
  void write(Value buffer, size_t vertex);
  void replaceContents(Value whole, Origin origin) {
    replaced.emplace_back(whole,
                          std::exchange(contents[whole], std::move(origin)));
  }

  ArrayRef<std::string> variables;
  /// What each whole buffer holds now.
  DenseMap<Value, Origin> contents;
  /// What each write has replaced, so that one side of a branch can be undone.
  SmallVector<std::pair<Value, Origin>, 0> replaced;
  /// Each read so far: its buffer, its reader and the latest writer that it
  /// saw.
  SmallVector<std::tuple<Value, size_t, size_t>> reads;
};
} // namespace

static TensorType getContents(Value buffer) {
  return sched::getBufferType(buffer).getContents();
}

size_t ScheduleTracer::add(Operation *op, StringRef name, Kind kind) {
  size_t index =
      addVertex(getNodeName(op->getLoc()), isBackward(op->getLoc()), kind);
  (*this)[index].ops = {name.str()};
  return index;
}

void ScheduleTracer::read(ValueRange buffers, size_t vertex) {
  for (Value buffer : buffers) {
    const Origin &origin = contents[sched::getWhole(buffer)];
    connect(origin, vertex);
    size_t latest = 0;
    for (const Edge &edge : origin.edges)
      latest = std::max(latest, edge.source);
    reads.emplace_back(sched::getWhole(buffer), vertex, latest);
  }
}

void ScheduleTracer::write(Value buffer, size_t vertex) {
  Value whole = sched::getWhole(buffer);
  replaceContents(whole, {{{vertex, getSpec(getContents(whole))}}, {}, {}});
  if (auto variable = whole.getDefiningOp<sched::VariableOp>())
    if (const std::string &name = variables[variable.getIndex()];
        !llvm::is_contained((*this)[vertex].writes, name))
      (*this)[vertex].writes.push_back(name);
}

void ScheduleTracer::traceLaunch(sched::LaunchOp op) {
  if (!op->hasAttr(sched::kContinuesAttr)) {
    StringRef kernel = sched::dropNode(op.getKernel());
    Vertex &vertex = (*this)[add(op, "", classify(kernel))];
    vertex.kernel = kernel;
    vertex.device = sched::getDevice(op.getOutput());
    vertex.flops = op->getAttrOfType<DimAttr>(sched::kFlopsAttr).getValue();
    vertex.ops.clear();
    for (StringRef node : op->getAttrOfType<mlir::ArrayAttr>(sched::kNodesAttr)
                              .getAsValueRange<mlir::StringAttr>()) {
      if (node != vertex.node)
        vertex.merged.push_back(node.str());
      StringRef type = getSourceOp(node);
      if (type.empty() && node.consume_front(kGradientScope))
        type = getSourceOp(node);
      if (!type.empty() && !llvm::is_contained(vertex.ops, type))
        vertex.ops.push_back(type.str());
    }
  }
  // The pieces of one fusion have only transfers between them.
  size_t index = flow.vertices.size() - 1;
  while ((*this)[index].kind == Kind::Transfer)
    --index;
  read(op.getInputs(), index);
  write(op.getOutput(), index);
}

void ScheduleTracer::traceBranch(sched::IfOp op) {
  size_t control = addControl(op, "if");
  read(op.getCondition(), control);
  size_t first = replaced.size();
  traceRegion(control, "then", [&] { traceBlock(op.getThenRegion().front()); });

  // What the first side leaves in each buffer that either side writes.
  llvm::MapVector<Value, Origin> other;
  while (replaced.size() > first) {
    auto [buffer, before] = replaced.pop_back_val();
    other.try_emplace(buffer, std::exchange(contents[buffer], before));
  }
  traceRegion(control, "else", [&] { traceBlock(op.getElseRegion().front()); });
  for (const auto &[buffer, before] : llvm::drop_begin(replaced, first))
    other.try_emplace(buffer, before);

  for (const auto &[buffer, origin] : other) {
    Origin both = contents[buffer];
    join(both, origin);
    replaceContents(buffer, std::move(both));
  }
}

void ScheduleTracer::traceLoop(Operation *op, size_t control) {
  size_t first = reads.size();
  read(op->getOperands(), control);
  traceRegion(control, "", [&] { traceBlock(op->getRegion(0).front()); });
  // What the first trip reads from before the loop, the next reads from it.
  for (auto [buffer, reader, writer] : llvm::drop_begin(reads, first))
    for (const Edge &edge : contents[buffer].edges)
      if (writer < control && edge.source > control)
        connect({{edge}, {}, {}}, reader, Edge::Back);
}

void ScheduleTracer::traceBlock(mlir::Block &block) {
  for (Operation &op : block) {
    if (auto constant = dyn_cast<sched::ConstantOp>(op)) {
      contents[constant].weights = {
          {getSpec(getContents(constant), constant.getKey())}};
    } else if (auto variable = dyn_cast<sched::VariableOp>(op)) {
      contents[variable].weights = {
          {getSpec(getContents(variable), variables[variable.getIndex()]),
           /*isVariable=*/true}};
    } else if (auto launch = dyn_cast<sched::LaunchOp>(op)) {
      traceLaunch(launch);
    } else if (auto copy = dyn_cast<sched::CopyOp>(op)) {
      size_t index = add(copy, "", Kind::Movement);
      (*this)[index].ops.clear();
      (*this)[index].kernel = "memcpy";
      (*this)[index].device = sched::getDevice(copy.getTarget());
      read(copy.getSource(), index);
      write(copy.getTarget(), index);
    } else if (auto call = dyn_cast<sched::CallOp>(op)) {
      size_t index = add(call, "call", Kind::Elementwise);
      (*this)[index].kernel = call.getSymbol();
      (*this)[index].device = kHost;
      read(call.getInputs(), index);
      for (Value buffer : call.getOutputs())
        write(buffer, index);
    } else if (auto send = dyn_cast<sched::SendOp>(op)) {
      size_t index = addUnscoped(
          getDeviceName(sched::getDevice(send.getSource())) + " → " +
              getDeviceName(sched::getDevice(send.getTarget())),
          Kind::Transfer);
      (*this)[index].ops = {"transfer"};
      read(send.getSource(), index);
      write(send.getTarget(), index);
    } else if (auto start = dyn_cast<sched::ExchangeStartOp>(op)) {
      size_t index = addUnscoped("all-reduce", Kind::Transfer);
      (*this)[index].ops = {"all_reduce"};
      read(start.getBuffers(), index);
      for (Value buffer : start.getBuffers())
        write(buffer, index);
    } else if (auto branch = dyn_cast<sched::IfOp>(op)) {
      traceBranch(branch);
    } else if (isa<sched::WhileOp>(op)) {
      traceLoop(&op, addControl(&op, "while"));
    } else if (auto loop = dyn_cast<sched::ForOp>(op)) {
      traceLoop(loop, addControl(loop, "scan", loop.getCount()));
    } else if (op.getNumOperands() > 0 && op.getNumResults() == 0 &&
               !isa<sched::RecvOp, sched::ExchangeWaitOp, sched::ResizeOp>(
                   op)) {
      size_t index = add(&op, op.getName().stripDialect(), Kind::Movement);
      if (auto bind = dyn_cast<sched::BindOp>(op))
        binders[bind.getSymbol()] = index;
      read(op.getOperands(), index);
    }
  }
}

void ScheduleTracer::traceEntry(mlir::func::FuncOp entry) {
  auto getName = [&](size_t index) {
    auto name = entry.getArgAttrOfType<mlir::StringAttr>(index, kNameAttr);
    return name ? name.str() : "argument" + std::to_string(index);
  };
  for (auto [index, buffer] : llvm::enumerate(entry.getArguments()))
    if (!entry.getArgAttr(index, sched::kOutputAttr))
      write(buffer, addUnscoped(getName(index), Kind::Input));
  traceBlock(entry.front());
  for (auto [index, buffer] : llvm::enumerate(entry.getArguments()))
    if (entry.getArgAttr(index, sched::kOutputAttr))
      read(buffer, addUnscoped(getName(index), Kind::Output));
}

Dataflow inspect::traceSchedule(mlir::ModuleOp module, StringRef entry,
                                const Outline &outline,
                                ArrayRef<std::string> variables) {
  ScheduleTracer tracer(outline, variables);
  tracer.forEachEntry(module, entry,
                      [&](mlir::func::FuncOp op) { tracer.traceEntry(op); });
  return std::move(tracer.flow);
}
