// The C functions that ops.mlir declares.

// NOLINTNEXTLINE(bugprone-reserved-identifier): it asks for j0 and j1.
#define _XOPEN_SOURCE 700

#include <kiln/custom.h>
#include <math.h>
#include <stdio.h>

KILN_CUSTOM_OP(bessel) {
  const float *x = call->inputs[0].data;
  float *y = call->outputs[0].data;
  for (int64_t i = 0; i < call->outputs[0].count; ++i) {
    if (isnan(x[i])) {
      snprintf(call->message, call->message_size, "element %lld is NaN",
               (long long)i);
      return 1;
    }
    y[i] = (float)j0(x[i]);
  }
  return 0;
}

// The derivative of J0 is -J1.
KILN_CUSTOM_OP(bessel_gradient) {
  const float *x = call->inputs[0].data, *dy = call->inputs[1].data;
  float *dx = call->outputs[0].data;
  for (int64_t i = 0; i < call->outputs[0].count; ++i)
    dx[i] = -dy[i] * (float)j1(x[i]);
  return 0;
}
