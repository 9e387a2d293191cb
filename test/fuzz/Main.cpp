//===- Main.cpp - The functions that libFuzzer calls ----------------------===//
//
// libFuzzer leaves alone the flags that start with two dashes:
//
//   --reader=NAME  what to fuzz
//   --folder=DIR   holds a folder with the files of the last input
//   --replay       lowers every model, and prints the error of each input
//   --mutants=N    follows each input with N changed copies of it
//
//===----------------------------------------------------------------------===//

#include "Bundle.h"
#include "Readers.h"

#include "llvm/Support/xxhash.h"

#include <ctime>
#include <unistd.h>

using namespace kiln;
using namespace kiln::fuzz;

static const Reader *reader;
static std::string folder;
static bool isReplay;
static int mutants;

static void read(StringRef text) {
  // Passes take ten times as long as readers, so most inputs do without.
  constexpr uint64_t kLoweredShare = 8;
  // Sanitizers make kiln some five times slower. Unlike libFuzzer's own limit,
  // this does not depend on what else the machine is doing.
  constexpr std::clock_t kMaxTime = 10 * CLOCKS_PER_SEC;

  Bundle bundle = split(text);
  unpack(bundle, folder, reader->mainName);
  Input input = {folder, folder + "/" + reader->mainName.str(), "",
                 isReplay || llvm::xxh3_64bits(text) % kLoweredShare == 0};
  for (const Part &part : bundle)
    if (part.name == "flags")
      input.flags = part.content;

  std::clock_t start = std::clock();
  std::string error = llvm::toString(reader->read(input));
  if (isReplay)
    llvm::outs() << (error.empty() ? "accepted" : "refused: ") << error << '\n';
  // The fuzzer learns these words, and a message may quote them from a name.
  constexpr StringRef kConfession = "bug in kiln";
  if (StringRef(error).contains(kConfession) && !text.contains(kConfession))
    llvm::report_fatal_error(Twine(error));
  if (std::clock() - start > kMaxTime)
    llvm::report_fatal_error("this input is too slow");
}

static std::string mutate(StringRef text, StringRef donor, uint64_t seed) {
  Random random(seed);
  Bundle bundle = split(text), donors = split(donor);
  Part &part = random.oneIn(8) ? random.pick(bundle) : bundle.front();
  StringRef name = part.name;
  Mutator *change = name.empty()                     ? reader->mutate
                    : name.ends_with(".index")       ? mutateCheckpointIndex
                    : name.ends_with(".pb")          ? mutateMessage
                    : name.ends_with(".safetensors") ? mutateSafetensors
                                                     : mutateBytes;
  std::string borrowed = name.empty() ? donors.front().content : part.content;
  change(part.content, borrowed, random);
  return join(bundle);
}

static size_t copyOut(StringRef text, uint8_t *out, size_t maxSize) {
  return llvm::copy(text.take_front(maxSize), out) - out;
}

static StringRef toText(const uint8_t *data, size_t size) {
  return {reinterpret_cast<const char *>(data), size};
}

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier)
extern "C" {

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
  for (StringRef flag : ArrayRef(*arguments, *count)) {
    isReplay |= flag == "--replay";
    if (flag.consume_front("--folder="))
      folder = flag.str() + "/input-" + std::to_string(getpid());
    else if (flag.consume_front("--mutants="))
      flag.getAsInteger(10, mutants);
    else if (flag.consume_front("--reader="))
      for (const Reader &known : getReaders())
        reader = known.name == flag ? &known : reader;
  }
  if (!reader || folder.empty())
    llvm::reportFatalUsageError("give --reader=NAME and --folder=DIR");
  llvm::outs().SetUnbuffered();
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  StringRef text = toText(data, size);
  read(text);
  for (int seed : llvm::seq(mutants))
    read(mutate(text, text, seed));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize,
                               unsigned seed) {
  StringRef text = toText(data, size);
  return copyOut(mutate(text, text, seed), data, maxSize);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size,
                                 const uint8_t *other, size_t otherSize,
                                 uint8_t *out, size_t maxSize, unsigned seed) {
  return copyOut(mutate(toText(data, size), toText(other, otherSize), seed),
                 out, maxSize);
}

/// LLVM's allocators and protobuf's containers are partly inline, and their
/// libraries do not keep the marks that the inline parts make.
const char *__asan_default_options() {
  return "allow_user_poisoning=0:detect_container_overflow=0:"
         "quarantine_size_mb=32:malloc_context_size=2";
}

} // extern "C"
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)
