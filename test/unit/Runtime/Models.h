//===- Models.h - Hand-written models for the runtime's tests -------------===//

#ifndef KILN_TEST_UNIT_RUNTIME_MODELS_H
#define KILN_TEST_UNIT_RUNTIME_MODELS_H

#include "kiln/abi.h"
#include "kiln/runtime.h"

#include <functional>
#include <memory>

namespace kiln::test {

/// The entries of `kModel`.
enum Entry {
  /// From x: float32[rows, 2] to reversed: float32[rows, 2], all elements in
  /// reverse order, and count: int64[]. Takes 1000 bytes of workspace a row,
  /// and fails on 13 rows or a negative element.
  Reverse,
  /// Has the open dimensions a and b, the output float32[a, b-1], and a
  /// workspace of `a` megabytes.
  Outer,
  /// Calls the `Script` that its input points to.
  RunScript,
};

extern const kiln_model kModel;

using Script = std::function<int(kiln_abi_context *)>;
using Body = std::function<void(int64_t begin, int64_t end)>;
using Instance = std::unique_ptr<kiln_instance, decltype(&kiln_destroy)>;

Instance create(const kiln_model &model, int threads = 0);
inline Instance create(int threads = 0) { return create(kModel, threads); }

/// Runs `script` as the compiled code of one call, and returns the status.
int call(const Instance &instance, const Script &script);

/// Makes a call that is one parallel loop.
void loop(const Instance &instance, int64_t count, int64_t grain,
          const Body &body);

} // namespace kiln::test

#endif // KILN_TEST_UNIT_RUNTIME_MODELS_H
