//===- tfcompile.cpp - Uses a class as a program for tfcompile does -------===//

#include "check.h"
#include "step.h"

using Step = demo::nets::Step;

static_assert(Step::kNumArgs == 4 && Step::kNumResults == 4, "");

static void useOwnBuffers() {
  Step step;
  for (int i = 0; i < step.arg0_count(); ++i)
    step.arg0_data()[i] = float(i);
  CHECK(step.arg_rows(1, 2) == 5 && step.arg_rows_size() == 24);
  step.arg1() = 10;
  CHECK(step.var_scale(2) == 0);
  const float scale[] = {1, 2, 3};
  step.set_var_scale_data(scale);
  step.var_total() = 100;

  CHECK(step.Run() && step.Run() && step.error_msg().empty());
  CHECK(step.result_scaled(1, 2) == 15 && step.result0(0, 1) == 2);
  CHECK(step.result1(1, 0) && !step.result1(0, 2));
  CHECK(step.result2() == 120 && step.var_total() == 120);
  CHECK(*static_cast<float *>(step.result_data(3)) == 120);

  step.arg1() = -1;
  CHECK(!step.Run() && step.var_total() == 120);
  CHECK(step.error_msg().find("no refunds") != std::string::npos);

  CHECK(step.LookupArgIndex("rows") == 0 && step.LookupArgIndex("") == -1);
  CHECK(step.LookupVariableIndex("total") == 3);
  CHECK(step.LookupResultIndex("scaled") == 0);
}

static void useCallersBuffers() {
  Step step(Step::AllocMode::RESULTS_PROFILES_AND_TEMPS_ONLY);
  CHECK(!step.Run() && !step.error_msg().empty());
  float rows[6] = {0.5f}, amount = 1, scale[3] = {3}, total = 2;
  step.set_arg_rows_data(rows);
  step.set_arg1_data(&amount);
  step.set_var_scale_data(scale);
  step.set_var_total_data(&total);
  CHECK(step.Run() && total == 3);
  const Step &done = step;
  CHECK(done.result0_data()[0] == 1.5f);
}

int main() {
  useOwnBuffers();
  useCallersBuffers();
  return 0;
}
