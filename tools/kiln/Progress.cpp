//===- Progress.cpp - Telling how training goes ---------------------------===//

#include "Progress.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdlib>

using namespace kiln;
using namespace std::chrono_literals;

Progress::Progress(raw_ostream &out, bool mayRedraw, int64_t firstStep,
                   int64_t stepsPerEpoch, int64_t epochs)
    : out(out), firstStep(firstStep), stepsPerEpoch(stepsPerEpoch),
      epochs(epochs), isTerminal(mayRedraw && out.is_displayed() &&
                                 StringRef(std::getenv("TERM")) != "dumb") {}

std::string Progress::describeEpoch(int64_t steps) const {
  return llvm::formatv("epoch {0}/{1}", (steps - 1) / stepsPerEpoch + 1,
                       epochs);
}

std::string Progress::describePace(int64_t steps) const {
  double speed = static_cast<double>(steps - firstStep) /
                 std::chrono::duration<double>(Clock::now() - start).count();
  auto left = static_cast<int64_t>(
      static_cast<double>(epochs * stepsPerEpoch - steps) / speed);
  return llvm::formatv("{0:f1} steps/s, {1}:{2:d2}:{3:d2} left", speed,
                       left / 3600, left / 60 % 60, left % 60);
}

void Progress::erase() {
  if (isBarShown)
    (out << "\r\x1B[K").flush();
  isBarShown = false;
}

void Progress::print(const Twine &line) {
  erase();
  (out << line << '\n').flush();
}

void Progress::update(int64_t steps, double loss) {
  constexpr int64_t kBarWidth = 16;
  bool isFirst = isTerminal && steps == firstStep + 1;
  if (!isFirst && Clock::now() - lastShown < (isTerminal ? 100ms : 10000ms))
    return;
  lastShown = Clock::now();
  int64_t done = (steps - 1) % stepsPerEpoch + 1,
          filled = kBarWidth * done / stepsPerEpoch;
  std::string line = describeEpoch(steps);
  llvm::raw_string_ostream os(line);
  if (isTerminal)
    os << " [" << std::string(filled, '#')
       << std::string(kBarWidth - filled, '.') << ']';
  os << ' ' << 100 * done / stepsPerEpoch
     << llvm::format("%% loss %.4g, ", loss) << describePace(steps);
  if (!isTerminal)
    return print(line);
  // With wrapping off, a narrow terminal cuts the line instead of scrolling.
  (out << "\r\x1B[?7l" << line << "\x1B[K\x1B[?7h").flush();
  isBarShown = true;
}

void Progress::finishEpoch(int64_t steps, double loss, StringRef more) {
  std::string line = describeEpoch(steps);
  llvm::raw_string_ostream(line) << llvm::format(": loss %.6g", loss) << more
                                 << ", " << describePace(steps);
  print(line);
  lastShown = Clock::now();
}
