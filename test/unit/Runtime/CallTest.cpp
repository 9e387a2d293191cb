//===- CallTest.cpp - Tests of calls, kept outputs and errors -------------===//

#include "Models.h"

#include <gmock/gmock.h>

#include <span>
#include <string>
#include <thread>
#include <vector>

using namespace kiln::test;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {
struct Call : testing::Test {
  int reverse(int64_t rows, const void *x, float *reversed = nullptr) {
    void *outputs[] = {reversed, &count};
    return kiln_call(instance.get(), Reverse, &rows, &x, outputs);
  }

  int outer(int64_t a, int64_t b) {
    int64_t dims[] = {a, b};
    return kiln_call(instance.get(), Outer, dims, nullptr, nullptr);
  }

  std::span<const float> getKept() {
    const void *data = nullptr;
    const int64_t *shape = nullptr;
    if (kiln_output(instance.get(), 0, &data, &shape) != KILN_OK)
      return {};
    return {static_cast<const float *>(data), size_t(shape[0] * shape[1])};
  }

  std::string formatFailure(const char *node, const char *message) {
    const int64_t details[] = {7, INT64_MIN};
    Script script = [&](kiln_abi_context *context) {
      return context->services->fail(context, node, message, details, 2);
    };
    EXPECT_EQ(call(instance, script), KILN_CHECK_FAILED);
    return kiln_error();
  }

  Instance instance = create();
  float x[4] = {1, 2, 3, 4};
  float y[4] = {};
  int64_t count = -1;
};
} // namespace

TEST_F(Call, WritesToTheCallersBuffers) {
  ASSERT_EQ(reverse(2, x, y), KILN_OK);
  EXPECT_THAT(y, ElementsAre(4, 3, 2, 1));
  EXPECT_EQ(count, 4);
  EXPECT_EQ(kiln_output(instance.get(), 0, nullptr, nullptr),
            KILN_INVALID_ARGUMENT);
  EXPECT_THAT(kiln_error(), HasSubstr("pass NULL"));
}

TEST_F(Call, GrowsAndShrinks) {
  for (int64_t rows : {1, 5000, 3, 20000, 5000}) {
    std::vector<float> input(rows * 2, 1);
    input.back() = 9;
    ASSERT_EQ(reverse(rows, input.data()), KILN_OK);
    ASSERT_EQ(getKept().size(), input.size());
    EXPECT_EQ(getKept().front(), 9);
  }
}

TEST_F(Call, KeptOutputOutlivesQuestionsAboutOtherSizes) {
  ASSERT_EQ(reverse(2, x), KILN_OK);
  int64_t rows = 50, shape[2] = {}, bytes = 0;
  ASSERT_EQ(kiln_output_shape(instance.get(), Reverse, &rows, 0, shape),
            KILN_OK);
  EXPECT_THAT(shape, ElementsAre(50, 2));
  rows = 6;
  ASSERT_EQ(kiln_input_shape(instance.get(), Reverse, &rows, 0, shape),
            KILN_OK);
  EXPECT_THAT(shape, ElementsAre(6, 2));
  ASSERT_EQ(kiln_workspace_size(instance.get(), Reverse, &rows, &bytes),
            KILN_OK);
  EXPECT_EQ(bytes, 6000);
  EXPECT_EQ(getKept().size(), 4u);
}

TEST_F(Call, KeptOutputCanFeedTheNextCall) {
  ASSERT_EQ(reverse(2, x), KILN_OK);
  for (int i = 0; i < 4; ++i)
    ASSERT_EQ(reverse(2, getKept().data()), KILN_OK);
  std::span<const float> kept = getKept();
  EXPECT_THAT(std::vector(kept.begin(), kept.end()), ElementsAre(4, 3, 2, 1));
}

TEST_F(Call, OnlyAnEmptyInputMayBeNull) {
  ASSERT_EQ(reverse(0, nullptr), KILN_OK);
  EXPECT_EQ(count, 0);
  EXPECT_EQ(kiln_output(instance.get(), 0, nullptr, nullptr), KILN_OK);
  EXPECT_EQ(reverse(1, nullptr), KILN_INVALID_ARGUMENT);
  EXPECT_STREQ(kiln_error(), "input 'x' is NULL");
}

TEST_F(Call, RefusesBadArguments) {
  EXPECT_EQ(reverse(-1, x), KILN_INVALID_ARGUMENT);
  EXPECT_THAT(kiln_error(), HasSubstr("dimension 'rows' is -1"));
  EXPECT_EQ(reverse(KILN_ABI_MAX_DIM + 1, x), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(outer(1, 0), KILN_INVALID_ARGUMENT);
  EXPECT_THAT(kiln_error(), HasSubstr("the size b-1 of 'product' is -1"));
  for (int entry : {-1, int(Reverse), 3})
    EXPECT_EQ(kiln_call(instance.get(), entry, nullptr, nullptr, nullptr),
              KILN_INVALID_ARGUMENT);
  EXPECT_EQ(kiln_call(nullptr, 0, nullptr, nullptr, nullptr),
            KILN_INVALID_ARGUMENT);
}

TEST_F(Call, FailureLeavesTheInstanceUsable) {
  ASSERT_EQ(reverse(2, x), KILN_OK);
  // The second failure shows that a refused plan is not remembered as good.
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(reverse(13, x), KILN_CHECK_FAILED);
    EXPECT_STREQ(kiln_error(), "rows is 13");
  }
  float negative[] = {1, -1};
  EXPECT_EQ(reverse(1, negative), KILN_CHECK_FAILED);
  EXPECT_STREQ(kiln_error(), "node 'flip': element 1 is negative");
  EXPECT_TRUE(getKept().empty());
  ASSERT_EQ(reverse(2, x, y), KILN_OK);
  EXPECT_THAT(y, ElementsAre(4, 3, 2, 1));
}

TEST_F(Call, ReportsSizesThatNoMemoryHolds) {
  EXPECT_EQ(outer(KILN_ABI_MAX_DIM, 1), KILN_OUT_OF_MEMORY);
  EXPECT_THAT(kiln_error(), HasSubstr("the workspace is too large"));
  EXPECT_EQ(outer(1 << 30, KILN_ABI_MAX_DIM), KILN_OUT_OF_MEMORY);
  EXPECT_THAT(kiln_error(), HasSubstr("'product' is too large"));
  EXPECT_EQ(outer(KILN_ABI_MAX_DIM / 2, 1), KILN_OUT_OF_MEMORY);
  EXPECT_THAT(kiln_error(), HasSubstr("bytes for the workspace"));
  EXPECT_EQ(outer(3, 3), KILN_OK);
}

TEST_F(Call, RefusesAnInstanceOfAnotherModel) {
  kiln_model other = kModel;
  other.name = "other";
  auto *context = reinterpret_cast<kiln_abi_context *>(instance.get());
  int64_t dims[] = {1, 1};
  auto callAs = [&](const kiln_model *model) {
    return context->services->call(context, model, Outer, dims, nullptr,
                                   nullptr);
  };
  EXPECT_EQ(callAs(&kModel), KILN_OK);
  EXPECT_EQ(callAs(&other), KILN_INVALID_ARGUMENT);
  EXPECT_THAT(kiln_error(), HasSubstr("instance of model 'sample'"));
}

TEST_F(Call, RefusesASecondThreadAndKeepsItsErrorApart) {
  formatFailure("", "mine");
  Script script = [&](kiln_abi_context *) {
    std::thread([&] { EXPECT_EQ(reverse(2, x), KILN_BUSY); }).join();
    return KILN_OK;
  };
  EXPECT_EQ(call(instance, script), KILN_OK);
  EXPECT_STREQ(kiln_error(), "mine");
}

TEST_F(Call, FormatsFailedChecks) {
  EXPECT_EQ(formatFailure("a", "{1} < {0}"),
            "node 'a': -9223372036854775808 < 7");
  EXPECT_EQ(formatFailure("%s{0}", "{{0} %n {2} {} {x} {0"),
            "node '%s{0}': {0} %n {2} {} {x} {0");
  std::string huge(10000, 'n');
  EXPECT_THAT(formatFailure(huge.c_str(), "bad {0}"), HasSubstr("...': bad 7"));
  EXPECT_LT(formatFailure("", huge.c_str()).size(), huge.size());
}
