//===- Fixture.h - A fresh emulator, and kernels written in LLVM IR -------===//

#ifndef KILN_TEST_EMULATOR_FIXTURE_H
#define KILN_TEST_EMULATOR_FIXTURE_H

#include "../Scratch.h"

#include "kiln/Emulator/Driver.h"

#include "llvm/Support/JSON.h"

#include <gmock/gmock.h>
#include <map>

namespace kiln::emulator {

#define EXPECT_OK(CALL) EXPECT_TRUE(gives((CALL), Result::Success))

/// Checks the result, and that the text for it has `phrase`.
testing::AssertionResult gives(Result actual, Result expected,
                               StringRef phrase = "");

struct Shape {
  unsigned blocks = 1, threads = 32, sharedBytes = 0;
};

class EmulatorTest : public ScratchTest {
protected:
  void SetUp() override;
  void TearDown() override;

  /// Resets the emulator, with these variables after "KILN_EMULATOR_".
  void configure(const std::map<std::string, std::string> &settings);
  /// The same, and then makes GPU 0 current.
  void start(const std::map<std::string, std::string> &settings = {});
  ContextHandle enter(int gpu);
  StreamHandle makeStream(unsigned flags = kStreamNonBlocking);
  EventHandle makeEvent(unsigned flags = 0);

  Address allocate(size_t bytes);
  template <typename T>
  Address upload(const std::vector<T> &values) {
    Address address = allocate(values.size() * sizeof(T));
    EXPECT_OK(
        cuMemcpyHtoD_v2(address, values.data(), values.size() * sizeof(T)));
    EXPECT_OK(cuCtxSynchronize());
    return address;
  }
  template <typename T = int32_t>
  std::vector<T> download(Address address, size_t count) {
    std::vector<T> values(count);
    EXPECT_OK(cuMemcpyDtoH_v2(values.data(), address, count * sizeof(T)));
    return values;
  }

  /// Compiles a kernel "k" with the global pointers %out and %in. Its `body`
  /// also has %t and %b, its thread and block, and %mine, which is element
  /// `b * threads + t` of %out as i32. Intrinsics need no declaration.
  Expected<const void *> compile(StringRef body, StringRef globals = "",
                                 StringRef cpu = "");
  /// The same, loaded into the current context.
  FunctionHandle load(StringRef body, StringRef globals = "",
                      StringRef cpu = "");
  Result launch(FunctionHandle function, Shape shape, Address out,
                Address in = 0, StreamHandle stream = {});
  /// Launches, and waits.
  Result run(FunctionHandle function, Shape shape, Address out, Address in = 0);

  /// The number in the report at a path such as "copies/peer/bytes".
  int64_t getReported(StringRef path);

  ContextHandle context{};
  ModuleHandle module{};

private:
  std::map<std::string, std::string> variables;
};

} // namespace kiln::emulator

#endif // KILN_TEST_EMULATOR_FIXTURE_H
