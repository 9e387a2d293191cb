//===- PrintProfile.cpp - A table of where the time went ------------------===//

#include "PrintProfile.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/raw_ostream.h"

using namespace kiln;

void kiln::printProfile(ArrayRef<const kiln_kernel_profile *> kernels,
                        size_t calls, double seconds, const Peaks &peaks,
                        raw_ostream &os) {
  auto rows = llvm::filter_to_vector(
      kernels, [](const kiln_kernel_profile *row) { return row->runs > 0; });
  llvm::sort(rows, [](const auto *a, const auto *b) {
    return a->seconds > b->seconds;
  });
  kiln_kernel_profile total = {"", "total", "", "", 0, 0, 0, 0};
  size_t nameWidth = StringRef("kernel").size(), shapeWidth = nameWidth;
  for (const kiln_kernel_profile *row : rows) {
    total.runs += row->runs;
    total.seconds += row->seconds;
    total.flops += row->flops;
    total.bytes += row->bytes;
    nameWidth = std::max(nameWidth, StringRef(row->kernel).size());
    shapeWidth = std::max(shapeWidth, StringRef(row->shape).size());
  }
  rows.push_back(&total);

  auto printText = [&](StringRef kernel, StringRef shape, StringRef nodes) {
    std::string text;
    llvm::raw_string_ostream(text)
        << llvm::left_justify(kernel, nameWidth) << "  "
        << llvm::left_justify(shape, shapeWidth) << "  " << nodes;
    os << "  " << StringRef(text).rtrim() << '\n';
  };
  os << llvm::format("peaks:     %.1f GFLOP/s, %.1f GB/s from memory\n\n",
                     peaks.flops / 1e9, peaks.bytes / 1e9)
     << "   ms/call  share   runs  GFLOP/s  peak     GB/s  peak";
  printText("kernel", "result", "nodes");
  for (const kiln_kernel_profile *row : rows) {
    auto printRate = [&](double amount, double peak) {
      double rate = row->seconds > 0 ? amount / row->seconds : 0;
      os << llvm::format(" %8.1f %4.0f%%", rate / 1e9, 100 * rate / peak);
    };
    os << llvm::format("%10.4f %5.1f%% %6g", 1e3 * row->seconds / double(calls),
                       100 * row->seconds / seconds,
                       double(row->runs) / double(calls));
    printRate(row->flops, peaks.flops);
    printRate(row->bytes, peaks.bytes);
    printText(row->kernel, row->shape, row->nodes);
  }
}
