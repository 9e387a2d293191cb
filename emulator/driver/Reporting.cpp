//===- Reporting.cpp - What the driver did, and what is still alive -------===//

#include "driver/State.h"

#include <cstdio>
#include <fstream>

namespace kiln::emulator {

std::string State::getReport() const {
  std::map<std::string, int64_t> live = {{"streams", 0},
                                         {"left_to_contexts", leftToContexts},
                                         {"events", events.size()},
                                         {"modules", modules.size()},
                                         {"graphs", graphs.size()},
                                         {"executables", executables.size()},
                                         {"context_references", 0},
                                         {"device_allocations", 0},
                                         {"device_bytes", 0},
                                         {"pinned_allocations", 0},
                                         {"pinned_bytes", 0}};
  for (const auto &[handle, stream] : streams)
    live["streams"] += !stream.isImplicit();
  for (const auto &[gpu, context] : primaryContexts)
    live["context_references"] += context->references;
  for (const auto &[address, allocation] : memory.getAll()) {
    std::string kind = allocation.isPinned ? "pinned" : "device";
    live[kind + "_allocations"] += 1;
    live[kind + "_bytes"] += allocation.bytes;
  }
  return report.toJSON(settings.gpuCount, live);
}

void State::writeReport() const {
  if (settings.reportPath.empty())
    return;
  std::ofstream file(settings.reportPath);
  if (!(file << getReport() << '\n' << std::flush))
    std::fprintf(stderr,
                 "kiln emulator: cannot write KILN_EMULATOR_REPORT to %s\n",
                 settings.reportPath.c_str());
}

} // namespace kiln::emulator
