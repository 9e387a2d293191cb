//===- GuardedInstance.h - Calls with every buffer guarded ----------------===//
//
// Compiled code gets all its memory through its arguments, its context and the
// runtime's services. This stands between the runtime and the entry, and
// replaces each piece by one of its own: between guard pages on the host, and
// an allocation of the exact size on a GPU, whose bounds the emulator checks.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TEST_RANDOM_GUARDEDINSTANCE_H
#define KILN_TEST_RANDOM_GUARDEDINSTANCE_H

#include "GuardedBlock.h"
#include "Outcome.h"
#include "kiln/Codegen/CPU/MovableBuffers.h"
#include "kiln/Driver/Arguments.h"
#include "kiln/runtime.h"

#include <deque>
#include <vector>

namespace kiln::check {

class GuardedInstance {
public:
  /// With `isScattered`, each buffer is on its own, and a kernel's work items
  /// run singly and backwards. Otherwise all is as the planner and the runtime
  /// have it, with guards only around the arguments and the whole workspace.
  GuardedInstance(const kiln_model &compiled, const Signature &signature,
                  bool isScattered);
  GuardedInstance(const GuardedInstance &) = delete;
  GuardedInstance &operator=(const GuardedInstance &) = delete;
  ~GuardedInstance() { kiln_destroy(instance); }

  Error create(int threads);
  Expected<Outcome> call(const Arguments &arguments, Side side);

  /// Whether some kernel has had enough work to share among threads.
  bool hasSharedWork() const { return sharedWork; }

private:
  static int run(kiln_abi_context *context, const int64_t *dims,
                 const void *const *inputs, void *const *outputs,
                 void *workspace);
  MovingServices getServices(const kiln_abi_services &real) const;

  /// Memory that lasts to the end of the call.
  void *allocate(int64_t device, int64_t bytes);
  void copy(int64_t device, void *target, const void *source, int64_t bytes);
  /// A copy of `data`, which on the host must be unchanged after the call.
  void *lend(int64_t device, const void *data, int64_t bytes);
  void *move(int64_t device, void *data, int64_t bytes, bool isConstant);
  int sizeOutput(int64_t index, const int64_t *shape, void **data);

  Error checkBlocks() const;
  Error readVariables(Outcome &outcome);

  const kiln_abi_entry &realEntry;
  const Signature &signature;
  const bool isScattered;
  /// Copies of the compiled records, which lead to `run`.
  kiln_model model;
  kiln_abi_entry entry;
  const kiln_abi_entry *entries = &entry;
  kiln_instance *instance = nullptr;
  bool sharedWork = false;
  int64_t nextGPUSlot = 256;

  // The state of one call.
  Side side = Side::End;
  int64_t workspaceBytes = 0;
  kiln_abi_context *context = nullptr;
  const kiln_abi_services *runtime = nullptr;
  std::deque<GuardedBlock> blocks;
  /// The new address of each buffer, by its old one and its size.
  std::map<std::pair<void *, int64_t>, void *> moved;
  std::vector<std::pair<ArrayRef<char>, const char *>> loans;
  /// For each output whose size depends on data: where the runtime expects it,
  /// and where the code writes it.
  std::map<int64_t, std::pair<char *, ArrayRef<char>>> sizedOutputs;
};

} // namespace kiln::check

#endif // KILN_TEST_RANDOM_GUARDEDINSTANCE_H
