//===- Figures.cpp - How large a model is, and how much it does -----------===//

#include "kiln/Inspect/Figures.h"

#include "Kiln/IR/Search.h"
#include "Sched/IR/SchedOps.h"
#include "Sums.h"
#include "kiln/Conversion/Work.h"
#include "kiln/Inspect/Amounts.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/ObjectFile.h"

using namespace kiln;
using namespace kiln::inspect;
using mlir::func::FuncOp;

static auto getEntries(mlir::ModuleOp module) {
  return llvm::make_filter_range(module.getOps<FuncOp>(),
                                 [](FuncOp op) { return op.isPublic(); });
}

/// `formula` spells `sizes`, unless it is too long to be of use.
static std::string limitLength(std::string formula, ArrayRef<Dim> sizes) {
  constexpr size_t kLongest = 240;
  if (formula.size() <= kLongest)
    return formula;
  SmallVector<StringRef> symbols;
  for (Dim size : sizes)
    size.collectSymbols(symbols);
  return "a long formula of " +
         quoteAll(llvm::to_vector_of<std::string>(symbols)) +
         ", which --dim can fix";
}

void Figures::addImported(mlir::ModuleOp module) {
  llvm::StringMap<TensorType> weights;
  for (VariableOp variable : module.getOps<VariableOp>())
    if (!variable.getInternal())
      weights[variable.getName()] = variable.getType();
  for (FuncOp entry : getEntries(module)) {
    Counts counts;
    entry.walk([&](Operation *op) {
      if (auto weight = dyn_cast<WeightOp>(op))
        weights[weight.getKey()] = weight.getType();
      else if (op != entry && !isa<ConstantOp>(op) &&
               !op->hasTrait<mlir::OpTrait::IsTerminator>())
        ++counts[op->getName().stripDialect().str()];
    });
    entries[entry.getName().str()].ops =
        counts.empty() ? "none" : describeCounts(counts);
  }
  int64_t count = 0, bytes = 0;
  for (TensorType type : llvm::make_second_range(weights)) {
    count += type.getNumElements().getConstantTerm();
    bytes +=
        type.getNumElements().getConstantTerm() * getByteSize(type.getDType());
  }
  parameters = std::to_string(count) + " (" +
               (count < 1000 ? "" : abbreviate(double(count)) + ", ") +
               describeBytes(double(bytes)) + ") in " +
               countOf(weights.size(), "tensor");
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

static Dim sumFlops(mlir::Block &block) {
  SmallVector<Dim> parts;
  for (Operation &op : block) {
    if (auto branch = dyn_cast<IfOp>(op))
      parts.push_back(
          maximum(sumFlops(*branch.getBody(0)), sumFlops(*branch.getBody(1))));
    else if (auto scan = dyn_cast<ScanOp>(op))
      parts.push_back(scan.getLength() * sumFlops(*scan.getBody()));
    else if (auto loop = dyn_cast<WhileOp>(op))
      parts.push_back(sumFlops(*loop.getBody()));
    else
      parts.push_back(countFlops(&op));
  }
  return addUp(parts);
}

void Figures::addDifferentiated(mlir::ModuleOp module) {
  for (FuncOp entry : getEntries(module)) {
    Dim flops = sumFlops(entry.front());
    std::string text = limitLength(flops.str(), flops);
    constexpr size_t kLongestRepeated = 32;
    if (text.size() <= kLongestRepeated && text != abbreviate(flops))
      text += " (" + abbreviate(flops) + ")";
    if (containsOp(entry, llvm::IsaPred<IfOp>))
      text += ", by the costlier branches";
    if (containsOp(entry, llvm::IsaPred<WhileOp>))
      text += ", for one trip of each while loop";
    entries[entry.getName().str()].flops = text;
  }
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// The end of the buffer that is highest when the symbols have `values`, as the
/// sum of the sizes of those below it. Only constant sizes are aligned.
static Dim findTop(ArrayRef<sched::PlaceOp> places,
                   function_ref<int64_t(StringRef)> values) {
  using End = std::pair<int64_t, Dim>;
  DenseMap<Value, End> ends;
  End top = {0, 0};
  for (sched::PlaceOp place : places) {
    End end = {place.getOffset(), place.getOffset()};
    for (Value below : place.getAfter())
      if (ends.at(below).first > end.first)
        end = ends.at(below);
    Dim bytes = place.getType().getByteSize();
    if (int64_t alignment = sched::getAlignment(place.getDevice());
        bytes.isConstant())
      bytes = ceilDiv(maximum(bytes, 0), alignment) * alignment;
    end.second = end.second + bytes;
    end.first = end.second.evaluate(values);
    ends[place] = end;
    if (end.first > top.first)
      top = end;
  }
  return top.second;
}

/// The exact size is a maximum over every stack of buffers. This keeps the
/// stacks that are highest for some small or large values of the symbols.
static std::string describeWorkspace(ArrayRef<sched::PlaceOp> places) {
  SmallVector<StringRef> symbols;
  for (sched::PlaceOp place : places)
    place.getType().getByteSize().collectSymbols(symbols);
  if (symbols.empty()) {
    int64_t bytes =
        findTop(places, [](StringRef) { return 0; }).getConstantTerm();
    return std::to_string(bytes) + " bytes" +
           (bytes < 1024 ? "" : " (" + describeBytes(double(bytes)) + ")");
  }
  SmallVector<Dim> tops;
  auto add = [&](function_ref<int64_t(StringRef)> values) {
    Dim top = findTop(places, values);
    auto covers = [](Dim a, Dim b) {
      return (a - b).isNonNegative(
          [](StringRef) { return Interval{1, kMaxSymbolValue}; });
    };
    if (llvm::any_of(tops, [&](Dim other) { return covers(other, top); }))
      return;
    llvm::erase_if(tops, [&](Dim other) { return covers(top, other); });
    tops.push_back(top);
  };
  // Each try is a pass over all the buffers.
  constexpr size_t kMostTried = 32;
  for (int64_t size : {1, 16, 128, 1024}) {
    add([&](StringRef) { return size; });
    for (StringRef large : ArrayRef(symbols).take_front(kMostTried))
      add([&](StringRef symbol) { return symbol == large ? size : 1; });
  }
  std::string text = llvm::join(
      llvm::map_range(tops, [](Dim top) { return top.str(); }), ", ");
  return limitLength("about " + (tops.size() > 1 ? "max(" + text + ")" : text) +
                         " bytes",
                     tops);
}

void Figures::addScheduled(mlir::ModuleOp module) {
  for (FuncOp entry : getEntries(module)) {
    std::map<Device, SmallVector<sched::PlaceOp>> places = {{kHost, {}}};
    for (sched::PlaceOp place : entry.getOps<sched::PlaceOp>())
      places[place.getDevice()].push_back(place);
    std::map<Device, int64_t> launches;
    llvm::DenseSet<StringRef> kernels;
    int64_t transfers = 0;
    entry.walk([&](Operation *op) {
      transfers += isa<sched::SendOp>(op);
      if (auto launch = dyn_cast<sched::LaunchOp>(op)) {
        ++launches[sched::getDevice(launch.getOutput())];
        kernels.insert(launch.getKernel());
      }
    });

    bool hasGPU = transfers > 0 || places.size() > 1;
    auto on = [&](Device device) {
      return hasGPU ? " on " + getDeviceName(device) : "";
    };
    SmallVector<std::string> parts;
    for (const auto &[device, list] : places)
      parts.push_back(describeWorkspace(list) + on(device));
    if (!entry.getOps<sched::SlotOp>().empty())
      parts.push_back("and buffers whose size depends on data");
    Entry &figures = entries[entry.getName().str()];
    figures.workspace = llvm::join(parts, ", ");

    parts = {std::to_string(kernels.size())};
    for (auto [device, count] : launches)
      parts.push_back("in " + std::to_string(count) +
                      (count == 1 ? " launch" : " launches") + on(device));
    if (hasGPU)
      parts.push_back("with " + countOf(transfers, "transfer"));
    figures.kernels = llvm::join(parts, ", ");
  }
}

//===----------------------------------------------------------------------===//
// In an object
//===----------------------------------------------------------------------===//

static constexpr std::pair<StringRef, std::string Figures::Entry::*> kFields[] =
    {{"ops", &Figures::Entry::ops},
     {"flops", &Figures::Entry::flops},
     {"kernels", &Figures::Entry::kernels},
     {"workspace", &Figures::Entry::workspace}};

static std::string getHeading(StringRef name) {
  return ("kiln model " + name + "\n").str();
}

/// The heading, and a line for each figure: "FIELD ENTRY TEXT".
void Figures::embed(llvm::Module &code, StringRef name) const {
  std::string text = getHeading(name) + "parameters  " + parameters + "\n";
  for (const auto &[key, entry] : entries)
    for (auto [label, field] : kFields)
      text += label.str() + " " + key + " " + escapeUnprintable(entry.*field) +
              "\n";
  llvm::LLVMContext &context = code.getContext();
  code.getOrInsertNamedMetadata("llvm.ident")
      ->addOperand(
          llvm::MDNode::get(context, llvm::MDString::get(context, text)));
}

static std::string findComment(StringRef path, StringRef heading) {
  auto file = llvm::expectedToOptional(
      llvm::object::ObjectFile::createObjectFile(path));
  if (!file)
    return "";
  for (llvm::object::SectionRef section : file->getBinary()->sections())
    if (llvm::expectedToOptional(section.getName()) == ".comment")
      for (StringRef comment : llvm::split(
               llvm::expectedToOptional(section.getContents()).value_or(""),
               '\0'))
        if (comment.consume_front(heading))
          return comment.str();
  return "";
}

Figures Figures::extract(StringRef path, StringRef name) {
  Figures figures;
  std::string text = findComment(path, getHeading(name));
  for (StringRef line : llvm::split(text, '\n')) {
    auto [key, rest] = line.split(' ');
    auto [entry, value] = rest.split(' ');
    if (key == "parameters")
      figures.parameters = value;
    for (auto [label, field] : kFields)
      if (key == label)
        figures.entries[entry.str()].*field = value;
  }
  return figures;
}
