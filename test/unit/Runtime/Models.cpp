//===- Models.cpp - Hand-written models for the runtime's tests -----------===//

#include "Models.h"

#include <gtest/gtest.h>

#include <algorithm>

using namespace kiln::test;

static int planReverse(kiln_abi_context *context, const int64_t *dims,
                       int64_t *sizes) {
  if (dims[0] == 13)
    return context->services->fail(context, "", "rows is {0}", dims, 1);
  std::ranges::copy(
      std::initializer_list<int64_t>{dims[0] * 1000, dims[0], 2, dims[0], 2},
      sizes);
  return KILN_OK;
}

static int runReverse(kiln_abi_context *context, const int64_t *dims,
                      const void *const *inputs, void *const *outputs,
                      void *workspace) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(workspace) % KILN_ABI_ALIGNMENT, 0u);
  std::fill_n(static_cast<char *>(workspace), dims[0] * 1000, 1);
  const auto *x = static_cast<const float *>(inputs[0]);
  int64_t count = dims[0] * 2;
  for (int64_t i = 0; i < count; ++i) {
    if (x[i] < 0)
      return context->services->fail(context, "flip", "element {0} is negative",
                                     &i, 1);
    static_cast<float *>(outputs[0])[count - 1 - i] = x[i];
  }
  *static_cast<int64_t *>(outputs[1]) = count;
  return KILN_OK;
}

static int planOuter(kiln_abi_context *, const int64_t *dims, int64_t *sizes) {
  sizes[0] = dims[0] == KILN_ABI_MAX_DIM ? INT64_MAX : dims[0] << 20;
  sizes[1] = dims[0];
  sizes[2] = dims[1] - 1;
  return KILN_OK;
}

static int runOuter(kiln_abi_context *, const int64_t *, const void *const *,
                    void *const *, void *) {
  return KILN_OK;
}

static int planScript(kiln_abi_context *, const int64_t *, int64_t *sizes) {
  sizes[0] = 0;
  return KILN_OK;
}

static int runScript(kiln_abi_context *context, const int64_t *,
                     const void *const *inputs, void *const *, void *) {
  return (*static_cast<const Script *>(inputs[0]))(context);
}

static const int64_t kPairs[] = {-1, 2}, kOpen[] = {-1, -1};
static const char *const kPairsText[] = {"rows", "2"};
static const char *const kOuterText[] = {"a", "b-1"};
static const char *const kOuterDims[] = {"a", "b"};
static const kiln_abi_tensor
    kX = {"x", KILN_FLOAT32, 2, kPairs, kPairsText, 0, KILN_ABI_HOST},
    kReversed = {"reversed", KILN_FLOAT32, 2, kPairs, kPairsText,
                 0,          KILN_ABI_HOST},
    kCount = {"count", KILN_INT64, 0, nullptr, nullptr, 0, KILN_ABI_HOST},
    kProduct = {"product", KILN_FLOAT32, 2, kOpen, kOuterText,
                0,         KILN_ABI_HOST},
    kScript = {"script", KILN_UINT8, 0, nullptr, nullptr, 0, KILN_ABI_HOST};
static const kiln_abi_tensor *const kTensors[] = {&kX, &kReversed, &kCount,
                                                  &kProduct, &kScript};
static const kiln_abi_entry kEntries[] = {
    {"reverse", 1, kPairsText, 1, kTensors, 2, kTensors + 1, planReverse,
     runReverse, 0},
    {"outer", 2, kOuterDims, 0, nullptr, 1, kTensors + 3, planOuter, runOuter,
     0},
    {"script", 0, nullptr, 1, kTensors + 4, 0, nullptr, planScript, runScript,
     0}};
static const kiln_abi_entry *const kEntryList[] = {kEntries, kEntries + 1,
                                                   kEntries + 2};

const kiln_model kiln::test::kModel = {
    KILN_ABI_MAGIC, KILN_ABI_VERSION, "sample", "",      3,       kEntryList, 0,
    nullptr,        nullptr,          nullptr,  nullptr, nullptr, nullptr};

Instance kiln::test::create(const kiln_model &model, int threads) {
  kiln_options *options = nullptr;
  kiln_instance *instance = nullptr;
  EXPECT_EQ(kiln_options_create(&options), KILN_OK);
  EXPECT_EQ(kiln_options_set_threads(options, threads), KILN_OK);
  EXPECT_EQ(kiln_create(&model, options, &instance), KILN_OK) << kiln_error();
  kiln_options_destroy(options);
  return {instance, kiln_destroy};
}

int kiln::test::call(const Instance &instance, const Script &script) {
  const void *input = &script;
  return kiln_call(instance.get(), RunScript, nullptr, &input, nullptr);
}

void kiln::test::loop(const Instance &instance, int64_t count, int64_t grain,
                      const Body &body) {
  kiln_abi_task task = [](const void *body, int64_t begin, int64_t end) {
    (*static_cast<const Body *>(body))(begin, end);
  };
  Script script = [&](kiln_abi_context *context) {
    context->services->parallel_for(context, task, &body, count, grain);
    return KILN_OK;
  };
  EXPECT_EQ(call(instance, script), KILN_OK);
}
