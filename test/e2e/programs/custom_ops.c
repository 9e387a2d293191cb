// The C functions of data/custom-ops.mlir.

#include <kiln/custom.h>
#include <stdio.h>

KILN_CUSTOM_OP(square) {
  const float *x = call->inputs[0].data, *scale = call->inputs[1].data;
  float *y = call->outputs[0].data;
  if (*scale == -1)
    return 7;
  if (*scale == -2) {
    snprintf(call->message, call->message_size, "%s cannot scale by %g",
             call->node, *scale);
    return -3;
  }
  for (int64_t i = 0; i < call->outputs[0].count; ++i)
    y[i] = x[i] * x[i] * *scale;
  return 0;
}

KILN_CUSTOM_OP(square_gradient) {
  const float *x = call->inputs[0].data, *scale = call->inputs[1].data,
              *dy = call->inputs[2].data;
  float *dx = call->outputs[0].data;
  for (int64_t i = 0; i < call->outputs[0].count; ++i)
    dx[i] = 2 * x[i] * *scale * dy[i];
  return 0;
}

KILN_CUSTOM_OP(head) {
  const kiln_custom_tensor *input = &call->inputs[0];
  const float *x = input->data, *bias = call->inputs[1].data;
  float *top = call->outputs[0].data, *sum = call->outputs[1].data;
  int64_t k = call->outputs[0].shape[1], width = input->shape[1];
  if (call->input_count != 3 || call->output_count != 2 || input->rank != 2 ||
      input->type != KILN_FLOAT32 || call->inputs[2].type != KILN_INT64 ||
      *(const int64_t *)call->inputs[2].data != k || k > width)
    return 1;
  for (int64_t row = 0; row < input->shape[0]; ++row) {
    sum[row] = 0;
    for (int64_t i = 0; i < width; ++i)
      sum[row] += x[row * width + i];
    for (int64_t i = 0; i < k; ++i)
      top[row * k + i] = x[row * width + i] + bias[i];
  }
  return 0;
}

KILN_CUSTOM_OP(pack_positive) {
  const float *x = call->inputs[0].data;
  float *packed = call->outputs[0].data;
  int64_t count = 0;
  for (int64_t i = 0; i < call->inputs[0].count; ++i) {
    packed[i] = 0;
    if (x[i] > 0)
      packed[count++] = x[i];
  }
  *(int64_t *)call->outputs[1].data = count;
  return 0;
}

KILN_CUSTOM_OP(drift) {
  static int calls = 0;
  const float *x = call->inputs[0].data;
  float *y = call->outputs[0].data;
  for (int64_t i = 0; i < call->outputs[0].count; ++i)
    y[i] = x[i];
  if (++calls > *(const int64_t *)call->inputs[1].data)
    y[0] += 0.01F;
  return 0;
}
