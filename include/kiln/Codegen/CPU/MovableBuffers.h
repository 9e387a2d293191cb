//===- MovableBuffers.h - Lets a test guard each buffer -------------------===//
//
// A stray access that stays inside the workspace, or among the constants, meets
// no guard page. So a test can ask for host code that lets it move each such
// buffer. The same code still runs on the planner's packing if it moves none.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_CODEGEN_CPU_MOVABLEBUFFERS_H
#define KILN_CODEGEN_CPU_MOVABLEBUFFERS_H

#include "kiln/abi.h"

namespace kiln {

/// On a module whose code is only ever run with `MovingServices`.
inline constexpr const char *kMovableBuffersAttr = "kiln.movable_buffers";

struct MovingServices {
  kiln_abi_services abi;
  /// Gives the address to use for the buffer at `data`: a temporary on any
  /// device, or if `isConstant` a constant on the host. It is asked at each
  /// use.
  void *(*move)(kiln_abi_context *context, int64_t device, void *data,
                int64_t bytes, int64_t isConstant);
};

} // namespace kiln

#endif // KILN_CODEGEN_CPU_MOVABLEBUFFERS_H
