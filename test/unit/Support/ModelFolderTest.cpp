//===- ModelFolderTest.cpp - Tests of what a model may read ---------------===//

#include "kiln/Support/ModelFolder.h"

#include "../Scratch.h"

#include <sys/stat.h>

using namespace kiln;
namespace fs = std::filesystem;

namespace {
class ModelFolder : public ScratchTest {
protected:
  void add(StringRef name) const {
    fs::create_directories(fs::path(path(name)).parent_path());
    write(name, "x");
  }
  void link(StringRef name, StringRef target) const {
    fs::create_directories(fs::path(path(name)).parent_path());
    fs::create_symlink(target.str(), path(name));
  }
  Error check(StringRef model, StringRef name) const {
    return checkInModelFolder(path(model), path(name));
  }
};
} // namespace

TEST_F(ModelFolder, TakesFilesInside) {
  add("m/model");
  add("m/sub/data");
  link("m/link", "sub/data");
  link("alias", "m");
  for (StringRef name : {"m/sub/data", "m/link", "m/missing", "alias/link"}) {
    EXPECT_TRUE(succeeds(check("m/model", name))) << name.str();
    EXPECT_TRUE(succeeds(check("alias/model", name))) << name.str();
  }
}

TEST_F(ModelFolder, RefusesWaysOut) {
  add("m/model");
  add("m2/other");
  add("blobs/other");
  link("m/link", "../m2/other");
  link("m/folder", "../m2");
  link("m/blob", "../blobs/other");
  for (StringRef name : {"m/../m2/other", "m2/other", "m/link",
                         "m/folder/other", "m/folder/missing", "m/blob"})
    EXPECT_TRUE(failsWith(check("m/model", name), "outside the model's folder"))
        << name.str();
}

TEST_F(ModelFolder, RefusesWhatIsNoFile) {
  add("m/model");
  link("m/loop", "loop");
  ASSERT_EQ(mkfifo(path("m/pipe").c_str(), 0600), 0);
  EXPECT_TRUE(failsWith(check("m/model", "m/pipe"), "not an ordinary file"));
  EXPECT_TRUE(failsWith(check("m/model", "m/loop"), "cannot follow"));
  EXPECT_TRUE(failsWith(check("m/model", {"m/a\0b", 5}), "not the name"));
}

TEST_F(ModelFolder, FollowsALinkedModel) {
  add("store/model");
  add("store/data");
  link("m/model", "../store/model");
  link("m/data", "../store/data");
  EXPECT_TRUE(succeeds(check("m/model", "m/data")));
}

TEST_F(ModelFolder, FollowsLinksIntoTheHuggingFaceCache) {
  add("m/model");
  add("hub/models--a--b/blobs/1f");
  add("hub/token");
  link("m/data", "../hub/models--a--b/blobs/1f");
  link("m/token", "../hub/models--a--b/blobs/../../token");
  EXPECT_TRUE(succeeds(check("m/model", "m/data")));
  for (StringRef name : {"m/token", "m/../hub/models--a--b/blobs/1f"})
    EXPECT_TRUE(failsWith(check("m/model", name), "outside")) << name.str();
}
