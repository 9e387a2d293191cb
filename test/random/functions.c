//===- functions.c - What the externs of random graphs call ---------------===//

#include "kiln/custom.h"

#include <string.h>

/// Each result is its argument, with the elements in the opposite order.
KILN_CUSTOM_OP(kiln_test_reverse) {
  static const size_t sizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  for (int64_t i = 0; i < call->output_count; ++i) {
    const kiln_custom_tensor *from = &call->inputs[i], *to = &call->outputs[i];
    size_t size = sizes[from->type];
    for (int64_t at = 0; at < to->count; ++at)
      memcpy((char *)to->data + at * size,
             (const char *)from->data + (from->count - 1 - at) * size, size);
  }
  return 0;
}
