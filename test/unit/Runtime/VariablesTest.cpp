//===- VariablesTest.cpp - Tests of variables and checkpoints -------------===//

#include "Models.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <span>
#include <string>
#include <sys/resource.h>
#include <thread>
#include <vector>

using namespace kiln::test;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
namespace fs = std::filesystem;

/// It has each kind of character that JSON must escape, or may.
static constexpr const char *kOddName = "a \"b\"\\\n\xC3\xA9\xF0\x9F\x94\xA5";

static const int64_t kShape[] = {2, 3}, kLarge[] = {1 << 20, 3};
static const float kFirst[] = {1, 2, 3, 4, 5, 6}, kRate = 0.5F, kZero = 0;
static const int8_t kSeven = 7;
static const kiln_abi_tensor kTensors[] = {
    {kOddName, KILN_INT8, 1, kShape + 1, nullptr, 0, KILN_ABI_HOST},
    {"w", KILN_FLOAT32, 2, kShape, nullptr, 0, KILN_ABI_HOST},
    {KILN_LEARNING_RATE, KILN_FLOAT32, 0, nullptr, nullptr, 0, KILN_ABI_HOST},
    {"zeros", KILN_FLOAT32, 1, kLarge, nullptr, 0, KILN_ABI_HOST},
    {"halves", KILN_FLOAT32, 2, kLarge, nullptr, 0, KILN_ABI_HOST}};
static const kiln_abi_variable kVariables[] = {{kTensors, &kSeven, 1, 0},
                                               {kTensors + 1, kFirst, 24, 0},
                                               {kTensors + 2, &kRate, 4, 1},
                                               {kTensors + 3, &kZero, 4, 0},
                                               {kTensors + 4, &kRate, 4, 0}};
static const kiln_abi_variable *const kList[] = {
    kVariables, kVariables + 1, kVariables + 2, kVariables + 3, kVariables + 4};

/// A model with `count` of those variables.
static constexpr kiln_model makeModel(int first, int count) {
  return {KILN_ABI_MAGIC, KILN_ABI_VERSION, "state", "",      0,       nullptr,
          count,          kList + first,    nullptr, nullptr, nullptr, nullptr,
          nullptr};
}
static const kiln_model kSmall = makeModel(0, 3),
                        kNoOptimizer = makeModel(0, 2), kBig = makeModel(3, 2);

static std::string readBytes(const fs::path &path) {
  std::ifstream in(path, std::ios::binary);
  return {std::istreambuf_iterator(in), {}};
}

static std::vector<float> read(const Instance &instance, const char *name,
                               int64_t count) {
  std::vector<float> values(count);
  EXPECT_EQ(kiln_read_variable(instance.get(), name, KILN_FLOAT32,
                               values.data(), count),
            KILN_OK);
  return values;
}

namespace {
struct Variables : testing::Test {
  Variables() {
    std::string pattern = testing::TempDir() + "kiln-XXXXXX";
    folder = mkdtemp(pattern.data());
    path = folder / "state.ckpt";
  }
  ~Variables() override { fs::remove_all(folder); }

  void change(float value) {
    std::array<float, 6> values;
    values.fill(value);
    ASSERT_EQ(kiln_write_variable(instance.get(), "w", KILN_FLOAT32,
                                  values.data(), 6),
              KILN_OK);
    ASSERT_EQ(kiln_set_learning_rate(instance.get(), value), KILN_OK);
  }

  void expectValues(float weight, float rate) {
    EXPECT_THAT(read(instance, "w", 6), Each(weight));
    EXPECT_THAT(read(instance, KILN_LEARNING_RATE, 1), Each(rate));
  }

  int save() { return kiln_save(instance.get(), path.c_str()); }
  int load() { return kiln_load(instance.get(), path.c_str()); }

  int loadBytes(const std::string &bytes) {
    fs::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
    return load();
  }

  /// Loads a plain file of zeros in which `w` has the given description.
  int loadPlain(const std::string &w, const std::string &more = "") {
    std::string json = R"({ "a \"b\"\\\n\u00E9\ud83d\udd25" : {"shape": [ 3 ],
        "dtype": "I8", "data_offsets": [24, 27]}, "w": {)" +
                       w + "}" + more + "}";
    uint64_t length = json.size();
    return loadBytes(std::string(reinterpret_cast<char *>(&length), 8) + json +
                     std::string(27, 0));
  }

  long countFiles() {
    return std::distance(fs::directory_iterator(folder), {});
  }

  fs::path folder, path;
  Instance instance = create(kSmall);
};
} // namespace

TEST_F(Variables, AreListed) {
  ASSERT_EQ(kiln_variable_count(&kSmall), 3);
  EXPECT_EQ(kiln_find_variable(&kSmall, "w"), 1);
  EXPECT_EQ(kiln_tensor_size(kiln_variable_info(&kSmall, 1), 1), 3);
  EXPECT_EQ(kiln_variable_is_weight(&kSmall, 1), 1);
  EXPECT_EQ(kiln_variable_is_weight(&kSmall, 2), 0);
  EXPECT_EQ(kiln_variable_is_weight(&kSmall, 3), -1);
  EXPECT_EQ(kiln_variable_info(nullptr, 0), nullptr);
  EXPECT_EQ(kiln_find_variable(&kSmall, nullptr), -1);
}

TEST_F(Variables, StartAfreshInEachInstance) {
  change(9);
  Instance other = create(kSmall), big = create(kBig);
  EXPECT_THAT(read(other, "w", 6), ElementsAre(1, 2, 3, 4, 5, 6));
  int8_t sevens[3];
  ASSERT_EQ(kiln_read_variable(other.get(), kOddName, KILN_INT8, sevens, 3),
            KILN_OK);
  EXPECT_THAT(sevens, Each(7));
  EXPECT_TRUE(read(big, "zeros", 1 << 20) == std::vector(1 << 20, 0.0F));
  EXPECT_TRUE(read(big, "halves", 3 << 20) == std::vector(3 << 20, 0.5F));
  for (void *data : std::span(
           reinterpret_cast<kiln_abi_context *>(other.get())->variables, 3))
    EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % KILN_ABI_ALIGNMENT, 0u);
}

TEST_F(Variables, CheckNameTypeAndSize) {
  auto write = [&](const char *name, kiln_type type, const void *data, int n) {
    EXPECT_EQ(kiln_write_variable(instance.get(), name, type, data, n),
              KILN_INVALID_ARGUMENT);
    return std::string(kiln_error());
  };
  EXPECT_THAT(write("v", KILN_FLOAT32, kFirst, 6),
              HasSubstr("no variable 'v'"));
  EXPECT_THAT(write("w", KILN_INT32, kFirst, 6), HasSubstr("of type int32"));
  EXPECT_THAT(write("w", KILN_FLOAT32, kFirst, 5), HasSubstr("has 6 elements"));
  EXPECT_THAT(write("w", KILN_FLOAT32, nullptr, 6), HasSubstr("NULL"));
  EXPECT_EQ(kiln_set_learning_rate(instance.get(), NAN), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(kiln_set_learning_rate(create().get(), 1), KILN_INVALID_ARGUMENT);
  EXPECT_THAT(kiln_error(), HasSubstr("--loss"));
}

TEST_F(Variables, ComeBackFromACheckpointWithItsNote) {
  change(3);
  ASSERT_EQ(kiln_save_with_note(instance.get(), path.c_str(), kOddName),
            KILN_OK);
  change(4);
  ASSERT_EQ(load(), KILN_OK) << kiln_error();
  expectValues(3, 3);
  char note[32];
  EXPECT_EQ(kiln_read_note(path.c_str(), note, 4), KILN_INVALID_ARGUMENT);
  ASSERT_EQ(kiln_read_note(path.c_str(), note, sizeof note), KILN_OK);
  EXPECT_STREQ(note, kOddName);
}

TEST_F(Variables, WeightsAloneLeaveTheOptimizer) {
  change(3);
  ASSERT_EQ(kiln_save_weights(instance.get(), path.c_str()), KILN_OK);
  change(4);
  ASSERT_EQ(load(), KILN_OK) << kiln_error();
  expectValues(3, 4);
  EXPECT_EQ(kiln_load(create(kNoOptimizer).get(), path.c_str()), KILN_OK);
}

TEST_F(Variables, NoDamageGoesUnnoticed) {
  ASSERT_EQ(save(), KILN_OK);
  std::string good = readBytes(path);
  change(4);
  for (size_t i = 0; i < good.size(); ++i) {
    EXPECT_EQ(loadBytes(good.substr(0, i)), KILN_BAD_FILE) << i;
    for (int bit : {1, 32}) {
      std::string bad = good;
      bad[i] = char(bad[i] ^ bit);
      EXPECT_EQ(loadBytes(bad), KILN_BAD_FILE) << i;
    }
  }
  EXPECT_THAT(kiln_error(), HasSubstr("state.ckpt' is damaged"));
  EXPECT_EQ(loadBytes(good + '\0'), KILN_BAD_FILE);
  good[good.find("\"1\"") + 1] = '2';
  EXPECT_EQ(loadBytes(good), KILN_UNSUPPORTED);
  EXPECT_THAT(kiln_error(), HasSubstr("version 2"));
  expectValues(4, 4);
}

TEST_F(Variables, RefuseTheCheckpointOfAnotherModel) {
  Instance fewer = create(kNoOptimizer);
  ASSERT_EQ(save(), KILN_OK);
  EXPECT_EQ(kiln_load(fewer.get(), path.c_str()), KILN_BAD_FILE);
  EXPECT_THAT(kiln_error(), HasSubstr("holds 'kiln.learning_rate'"));
  ASSERT_EQ(kiln_save(fewer.get(), path.c_str()), KILN_OK);
  change(4);
  EXPECT_EQ(load(), KILN_BAD_FILE);
  EXPECT_THAT(kiln_error(),
              HasSubstr("lacks the variable 'kiln.learning_rate'"));
  expectValues(4, 4);
}

TEST_F(Variables, LoadPlainSafetensorsThatFit) {
  std::string range = R"(, "data_offsets": [0, 24])",
              w = R"("dtype": "F32", "shape": [2, 3])" + range,
              extra = R"(, "v": {)" + w + "}";
  change(4);
  EXPECT_EQ(loadPlain(R"("dtype": "F32", "shape": [3, 2])" + range),
            KILN_BAD_FILE);
  EXPECT_THAT(kiln_error(), HasSubstr("'w' is F32[3, 2] there, but F32[2, 3]"));
  EXPECT_EQ(loadPlain(R"("dtype": "I32", "shape": [2, 3])" + range),
            KILN_BAD_FILE);
  EXPECT_EQ(loadPlain(w, extra), KILN_BAD_FILE);
  expectValues(4, 4);
  EXPECT_EQ(loadPlain(w), KILN_OK) << kiln_error();
  expectValues(0, 4);
  EXPECT_EQ(loadPlain(w, extra + R"(, "__metadata__": {"kiln.frozen.v": ""})"),
            KILN_OK);
}

TEST_F(Variables, RefuseAPlainFileWhoseDataWouldShift) {
  ASSERT_EQ(kiln_save_weights(instance.get(), path.c_str()), KILN_OK);
  std::string bytes = readBytes(path);
  uint64_t length = 0;
  bytes.copy(reinterpret_cast<char *>(&length), sizeof length);
  EXPECT_EQ(loadBytes(bytes.insert(sizeof length + length, " ")),
            KILN_BAD_FILE);
  EXPECT_THAT(kiln_error(), HasSubstr("goes on after its last tensor"));
}

TEST_F(Variables, RefuseABoolThatIsNeither) {
  kiln_abi_tensor tensor = kTensors[0];
  tensor.type = KILN_BOOL;
  const kiln_abi_variable variable = {&tensor, &kSeven, 1, 0},
                          *list = &variable;
  kiln_model model = makeModel(0, 1);
  model.variables = &list;
  Instance damaged = create(model);
  ASSERT_EQ(kiln_save_weights(damaged.get(), path.c_str()), KILN_OK);
  EXPECT_EQ(kiln_load(damaged.get(), path.c_str()), KILN_BAD_FILE);
  EXPECT_THAT(kiln_error(), HasSubstr("neither 0 nor 1"));
}

TEST_F(Variables, FindEachFrozenWeightAmongMany) {
  std::string w = R"("dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24])";
  std::string tensors, metadata = R"(, "__metadata__": {"a": "")";
  for (int i = 0; i < 20000; ++i) {
    tensors += ", \"v" + std::to_string(i) + "\": {" + w + "}";
    metadata += ", \"kiln.frozen.v" + std::to_string(i) + "\": \"\"";
  }
  EXPECT_EQ(loadPlain(w, tensors + metadata + "}"), KILN_OK) << kiln_error();
  EXPECT_EQ(loadPlain(w, ", \"v\": {" + w + "}" + metadata + "}"),
            KILN_BAD_FILE);
}

TEST_F(Variables, AFailedSaveKeepsTheLastFile) {
  ASSERT_EQ(save(), KILN_OK);
  std::string good = readBytes(path);
  change(4);
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  rlimit small = {64, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  int status = save();
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_EQ(status, KILN_IO_ERROR);
  EXPECT_THAT(kiln_error(), HasSubstr("state.ckpt': File too large"));
  EXPECT_EQ(readBytes(path), good);
  EXPECT_EQ(countFiles(), 1);
  EXPECT_EQ(kiln_save(instance.get(), folder.c_str()), KILN_IO_ERROR);
  EXPECT_EQ(kiln_save(instance.get(), (folder / "no/file").c_str()),
            KILN_IO_ERROR);
  EXPECT_EQ(kiln_load(instance.get(), (folder / "none").c_str()),
            KILN_IO_ERROR);
}

TEST_F(Variables, SavingFollowsLinksAndReusesAStaleDraft) {
  fs::create_symlink("real", path);
  std::ofstream(folder / "real.kiln-draft") << std::string(5000, 'x');
  ASSERT_EQ(save(), KILN_OK);
  EXPECT_TRUE(fs::is_symlink(path));
  EXPECT_EQ(countFiles(), 2);
  EXPECT_EQ(load(), KILN_OK);
}

TEST_F(Variables, WritersOfOneFileTakeTurns) {
  auto work = [&](size_t noteLength) {
    Instance own = create(kSmall);
    std::string note(noteLength, 'n');
    for (int i = 0; i < 10; ++i) {
      EXPECT_EQ(kiln_save_with_note(own.get(), path.c_str(), note.c_str()),
                KILN_OK);
      EXPECT_EQ(kiln_load(own.get(), path.c_str()), KILN_OK) << kiln_error();
    }
  };
  std::jthread first(work, 1), second(work, 900), third(work, 90000);
}

TEST_F(Variables, OpenACheckpointOfVersion1) {
  path = fs::path(KILN_FIXTURES) / "checkpoint-v1.safetensors";
  ASSERT_EQ(load(), KILN_OK) << kiln_error();
  expectValues(3, 3);
  char note[32];
  ASSERT_EQ(kiln_read_note(path.c_str(), note, sizeof note), KILN_OK);
  EXPECT_STREQ(note, kOddName);
}
