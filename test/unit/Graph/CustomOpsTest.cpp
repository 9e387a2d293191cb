//===- CustomOpsTest.cpp - Ops that the program defines -------------------===//

#include "Checks.h"

#include <cstdio>
#include <kiln/custom.h>

namespace kiln::graph {
namespace {

constexpr const char *kDefinitions = R"(
  !any = !kiln.tensor<["..."], f32>
  !scalar = !kiln.tensor<[], f32>
  func.func @twice(%x: !any) -> !any {
    %y = kiln.add %x, %x : !any
    return %y : !any
  }
  func.func private @root(!any, !scalar {kiln.attribute = "degree"}) -> !any
      attributes {kiln.gradient = @root_gradient}
  func.func @root_gradient(%x: !any, %degree: !scalar, %y: !any, %dy: !any)
      -> !any {
    %degrees = kiln.broadcast %degree along [0] : !scalar -> !any
    %divisor = kiln.mul %degrees, %x : !any
    %slope = kiln.div %y, %divisor : !any
    %dx = kiln.mul %slope, %dy : !any
    return %dx : !any
  })";

int root(const kiln_custom_call *call) {
  const auto *x = static_cast<const float *>(call->inputs[0].data);
  float degree = *static_cast<const float *>(call->inputs[1].data);
  for (int64_t i = 0; i < call->outputs[0].count; ++i) {
    if (x[i] < 0) {
      std::snprintf(call->message, call->message_size, "it is negative");
      return 1;
    }
    static_cast<float *>(call->outputs[0].data)[i] = std::pow(x[i], 1 / degree);
  }
  return 0;
}

class CustomOps : public InBothModes {
protected:
  CustomOps() { graph.defineOps(kDefinitions); }

  Tensor getRoot(const Tensor &x) const {
    return graph.custom("root", {x}, {{"degree", 2}})[0];
  }
};

INSTANTIATE_TEST_SUITE_P(, CustomOps, testing::Bool(), getModeName);

TEST_P(CustomOps, HaveValuesAndGradients) {
  graph.link("root", root);
  Tensor x = graph.placeholder("x", {"n", 2});
  Tensor y = graph.custom("twice", {getRoot(x)})[0];
  expect({x}, {floats({2, 2}, {1, 4, 16, 25})},
         {{y, {2, 4, 8, 10}}, {grad(y, x), {1, 0.5, 0.25, 0.2}}});
}

TEST_P(CustomOps, ChangeNoVariableWhenTheyFail) {
  graph.link("root", root);
  Tensor x = graph.placeholder("x", {"n"});
  Variable calls = graph.variable("calls", 0);
  Call call = prepare({x}, {graph.step([&] {
                        calls.assign(calls + 1);
                        return getRoot(x);
                      })});
  EXPECT_TRUE(throws([&] { call({floats({1, -1})}); },
                     "'root' failed with status 1: it is negative"));
  EXPECT_TRUE(holds(call({floats({9})})[0], {3}));
  EXPECT_EQ(calls.value().item(), 1);
}

TEST_P(CustomOps, RefuseMisuse) {
  Tensor x = graph.placeholder("x", {});
  EXPECT_TRUE(throws([&] { graph.defineOps("func.func"); }, "defineOps:1:"));
  EXPECT_TRUE(throws([&] { graph.custom("cube", {x}); }, "no custom op"));
  EXPECT_TRUE(throws([&] { graph.custom("twice", {x, x}); }, "signature"));
  EXPECT_TRUE(throws([&] { prepare({x}, {getRoot(x)})({1.F}); },
                     "calls the C function 'root'"));
}

} // namespace
} // namespace kiln::graph
