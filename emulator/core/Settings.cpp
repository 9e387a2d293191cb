//===- Settings.cpp - The machine that is emulated ------------------------===//

#include "core/Settings.h"

#include "core/Failure.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

using namespace kiln::emulator;

static std::string_view getVariable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

static int64_t parseNumber(const char *name, std::string_view text,
                           int64_t most) {
  int64_t value = 0;
  const char *end = text.data() + text.size();
  auto [stop, error] = std::from_chars(&text.front(), end, value);
  if (error != std::errc() || stop != end || value < 0 || value > most)
    fail(Result::InvalidValue, name, " has '", text,
         "' where it needs a number from 0 to ", most);
  return value;
}

template <typename T>
static void readNumber(const char *name, T &value, int64_t most) {
  if (std::string_view text = getVariable(name); !text.empty())
    value = parseNumber(name, text, most);
}

Settings Settings::read() {
  Settings settings;
  readNumber("KILN_EMULATOR_GPUS", settings.gpuCount, 64);
  readNumber("KILN_EMULATOR_DRIVER_VERSION", settings.driverVersion, 99999);
  readNumber("KILN_EMULATOR_CAPABILITY", settings.computeCapability, 999);
  readNumber("KILN_EMULATOR_MEMORY", settings.memoryBytes, int64_t(1) << 40);
  readNumber("KILN_EMULATOR_PEER_ACCESS", settings.hasPeerAccess, 1);
  readNumber("KILN_EMULATOR_RACES", settings.checksRaces, 1);
  readNumber("KILN_EMULATOR_COUNTERS", settings.countsAccesses, 1);
  settings.reportPath = getVariable("KILN_EMULATOR_REPORT");

  std::string_view failing = getVariable("KILN_EMULATOR_FAIL");
  if (size_t colon = failing.find(':'); colon < failing.size() - 1) {
    settings.failingFunction = failing.substr(0, colon);
    failing.remove_prefix(colon + 1);
  }
  if (!failing.empty())
    settings.failingCall =
        parseNumber("KILN_EMULATOR_FAIL", failing, INT32_MAX);

  std::string_view order = getVariable("KILN_EMULATOR_ORDER");
  if (order == "forward")
    settings.order = Order::Forward;
  else if (order == "reverse")
    settings.order = Order::Reverse;
  else if (!order.empty() && order != "mixed")
    fail(Result::InvalidValue, "KILN_EMULATOR_ORDER is '", order,
         "'; use mixed, forward or reverse");
  return settings;
}

int64_t Settings::getMaxSharedBytes() const {
  if (computeCapability < 70)
    return kDefaultSharedBytes;
  if (computeCapability < 80)
    return (computeCapability == 75 ? 64 : 96) << 10;
  if (computeCapability == 80 || computeCapability == 87)
    return 163 << 10;
  return (computeCapability >= 90 && computeCapability < 120 ? 227 : 99) << 10;
}
