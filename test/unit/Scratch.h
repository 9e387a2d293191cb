//===- Scratch.h - A folder for one test's files --------------------------===//

#ifndef KILN_TEST_UNIT_SCRATCH_H
#define KILN_TEST_UNIT_SCRATCH_H

#include "kiln/Support/LLVM.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"

#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <set>
#include <sstream>

namespace kiln {

class ScratchTest : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("kiln-test", folder));
  }
  void TearDown() override { std::filesystem::remove_all(folder.c_str()); }

  std::string path(StringRef name) const { return (folder + "/" + name).str(); }

  /// Returns the file's path.
  std::string write(StringRef name, StringRef content) const {
    std::ofstream(path(name), std::ios::binary) << std::string_view(content);
    return path(name);
  }

  std::string read(StringRef name) const {
    std::ostringstream content;
    content << std::ifstream(path(name), std::ios::binary).rdbuf();
    return content.str();
  }

  std::set<std::string> list() const {
    std::set<std::string> names;
    for (const auto &entry : std::filesystem::directory_iterator(path("")))
      names.insert(entry.path().filename());
    return names;
  }

private:
  llvm::SmallString<128> folder;
};

inline testing::AssertionResult succeeds(Error error) {
  if (error)
    return testing::AssertionFailure() << llvm::toString(std::move(error));
  return testing::AssertionSuccess();
}

inline testing::AssertionResult failsWith(Error error, StringRef phrase) {
  std::string message = error ? llvm::toString(std::move(error)) : "no error";
  return testing::AssertionResult(StringRef(message).contains(phrase))
         << message;
}

template <typename T>
testing::AssertionResult failsWith(Expected<T> result, StringRef phrase) {
  return failsWith(result.takeError(), phrase);
}

} // namespace kiln

#endif // KILN_TEST_UNIT_SCRATCH_H
