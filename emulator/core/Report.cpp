//===- Report.cpp - What the emulator has been asked to do ----------------===//

#include "core/Report.h"

#include "core/Failure.h"

using namespace kiln::emulator;

const char *kiln::emulator::getName(Operation operation) {
  switch (operation) {
  case Operation::Load:
    return "ld";
  case Operation::Store:
    return "st";
  case Operation::Atomic:
    return "atom";
  case Operation::CopyAsync:
    return "cp.async";
  case Operation::CommitGroup:
    return "cp.async.commit_group";
  case Operation::WaitGroup:
    return "cp.async.wait_group";
  case Operation::WaitAll:
    return "cp.async.wait_all";
  case Operation::Fence:
    return "fence";
  case Operation::Trap:
    return "trap";
  case Operation::Barrier:
    return "bar.sync";
  case Operation::BarrierAnd:
  case Operation::BarrierOr:
  case Operation::BarrierCount:
    return "bar.red";
  case Operation::WarpBarrier:
    return "bar.warp.sync";
  case Operation::ShuffleIndex:
  case Operation::ShuffleUp:
  case Operation::ShuffleDown:
  case Operation::ShuffleButterfly:
    return "shfl.sync";
  case Operation::VoteAll:
  case Operation::VoteAny:
  case Operation::VoteUniform:
  case Operation::VoteBallot:
    return "vote.sync";
  case Operation::LoadMatrix:
  case Operation::LoadMatrixTransposed:
    return "ldmatrix";
  case Operation::MultiplyF16:
  case Operation::MultiplyBF16:
  case Operation::MultiplyTF32:
    return "mma.sync";
  }
  return "";
}

/// Every name is an identifier of C or PTX, so none needs escapes.
static std::string field(const std::string &name, const auto &value) {
  return concat('"', name, "\": ", value);
}

static std::string enclose(char open, const auto &items, char close) {
  std::ostringstream os;
  os << open;
  const char *separator = "";
  for (const auto &item : items) {
    os << separator << item;
    separator = ", ";
  }
  os << close;
  return os.str();
}

static std::string object(const std::vector<std::string> &fields) {
  return enclose('{', fields, '}');
}

static std::string objectOfCounts(const auto &counts) {
  std::vector<std::string> fields;
  fields.reserve(counts.size());
  for (const auto &[name, count] : counts)
    fields.push_back(field(name, count));
  return object(fields);
}

static std::string describe(const KernelReport &kernel) {
  std::vector<std::string> sites;
  for (size_t index = 0; index < kernel.sites.size(); ++index) {
    const SiteCounters &counters = kernel.sites[index];
    if (!counters.sharedRequests && !counters.globalRequests)
      continue;
    const Site &site = counters.site;
    sites.push_back(
        object({field("site", index),
                field("instruction", concat('"', getName(site.operation), '"')),
                field("size", site.size), field("loop_depth", site.loopDepth),
                field("main_loop", site.isInMainLoop ? "true" : "false"),
                field("shared_requests", counters.sharedRequests),
                field("bank_conflicts", counters.bankConflicts),
                field("global_requests", counters.globalRequests),
                field("sectors", counters.sectors),
                field("minimum_sectors", counters.minimumSectors)}));
  }
  return object({field("launches", enclose('[', kernel.launches, ']')),
                 field("sites", enclose('[', sites, ']'))});
}

std::string Report::toJSON(int64_t gpuCount,
                           const std::map<std::string, int64_t> &live) const {
  std::vector<std::string> directions;
  for (auto [direction, name] :
       {std::pair(Direction::HostToDevice, "host_to_device"),
        {Direction::DeviceToHost, "device_to_host"},
        {Direction::WithinDevice, "within_device"},
        {Direction::Peer, "peer"},
        {Direction::OnHost, "on_host"}}) {
    Traffic sum = copies.contains(direction) ? copies.at(direction) : Traffic();
    directions.push_back(field(
        name, object({field("count", sum.count), field("bytes", sum.bytes)})));
  }

  std::vector<int64_t> launches(gpuCount);
  std::vector<std::string> byKernel;
  for (const auto &[name, kernel] : kernels) {
    byKernel.push_back(field(name, describe(kernel)));
    for (int64_t gpu = 0; gpu < gpuCount; ++gpu)
      launches[gpu] += kernel.launches[gpu];
  }
  return object({field("calls", objectOfCounts(calls)),
                 field("copies", object(directions)),
                 field("launches", enclose('[', launches, ']')),
                 field("graph_launches", graphLaunches),
                 field("kernels", object(byKernel)),
                 field("live", objectOfCounts(live))});
}
