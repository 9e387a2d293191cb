//===- FilesTest.cpp - Input and output files -----------------------------===//

#include "../Scratch.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/OutputFiles.h"

#include <csignal>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace kiln;
using Files = ScratchTest;
using Names = std::set<std::string>;

static void draft(OutputFiles &files, StringRef path, StringRef content) {
  llvm::cantFail(llvm::cantFail(files.add(path)).write([&](raw_ostream &os) {
    os << content;
  }));
}

TEST_F(Files, NothingChangesBeforeTheCommit) {
  write("a", "old");
  {
    OutputFiles files;
    draft(files, path("a"), "new");
    draft(files, path("b"), "new");
  }
  EXPECT_EQ(list(), Names{"a"});
  EXPECT_EQ(read("a"), "old");
}

TEST_F(Files, TheCommitPlacesEveryFile) {
  write("a", "old and longer");
  OutputFiles files;
  draft(files, path("a"), "one");
  draft(files, path("b"), "two");
  ASSERT_TRUE(succeeds(files.commit()));
  EXPECT_EQ(list(), (Names{"a", "b"}));
  EXPECT_EQ(read("a") + read("b"), "onetwo");
}

TEST_F(Files, AFailedCommitLeavesNoneOfTheSet) {
  {
    OutputFiles files;
    draft(files, path("a"), "one");
    draft(files, path("b"), "two");
    std::filesystem::create_directory(path("b"));
    EXPECT_TRUE(failsWith(files.commit(), "cannot write"));
  }
  EXPECT_EQ(list(), Names{"b"});
}

TEST_F(Files, ASignalRemovesTheDrafts) {
  auto interrupted = [&] {
    OutputFiles files;
    draft(files, path("a"), "one");
    std::raise(SIGTERM);
  };
  EXPECT_EXIT(interrupted(), testing::KilledBySignal(SIGTERM), "");
  EXPECT_EQ(list(), Names());
}

TEST_F(Files, BadDestinationsAreRefusedAtOnce) {
  OutputFiles files;
  EXPECT_TRUE(failsWith(files.add(path("no/a")), "folder does not exist"));
  EXPECT_TRUE(failsWith(files.add(path("")), "is a folder"));
  draft(files, path("a"), "");
  EXPECT_TRUE(failsWith(files.add(path("./a")), "two outputs"));
  std::filesystem::create_symlink("loop", path("loop"));
  EXPECT_TRUE(failsWith(files.add(path("loop")), "form a loop"));
}

TEST_F(Files, LinksAreFollowedIntoAnyFolder) {
  std::filesystem::create_directory(path("100%"));
  std::filesystem::create_symlink("100%/real", path("link"));
  OutputFiles files;
  draft(files, path("link"), "one");
  ASSERT_TRUE(succeeds(files.commit()));
  EXPECT_TRUE(std::filesystem::is_symlink(path("link")));
  EXPECT_EQ(read("100%/real"), "one");
}

TEST_F(Files, APipeIsWrittenToAndNotReplaced) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  int reader = open(path("pipe").c_str(), O_RDONLY | O_NONBLOCK);
  OutputFiles files;
  draft(files, path("pipe"), "one");
  ASSERT_TRUE(succeeds(files.commit()));
  char received[8] = {};
  EXPECT_EQ(::read(reader, received, sizeof(received)), 3);
  EXPECT_STREQ(received, "one");
  EXPECT_TRUE(std::filesystem::is_fifo(path("pipe")));
  close(reader);
}

TEST_F(Files, AnOpenDescriptorIsAppendedTo) {
  int log = open(write("log", "old ").c_str(), O_WRONLY | O_APPEND);
  OutputFiles files;
  draft(files, "/dev/fd/" + std::to_string(log), "new");
  ASSERT_TRUE(succeeds(files.commit()));
  EXPECT_EQ(read("log"), "old new");
  close(log);
}

TEST_F(Files, InputsThatHoldNothingAreExplained) {
  EXPECT_TRUE(failsWith(readFile(path("absent")), "No such file"));
  EXPECT_TRUE(failsWith(readFile(write("empty", "")), "is empty"));
  EXPECT_TRUE(failsWith(
      readFile(write("pointer", "version https://git-lfs.github.com/spec/v1")),
      "Git LFS pointer"));
}
