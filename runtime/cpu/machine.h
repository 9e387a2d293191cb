//===- machine.h - What this machine offers -------------------------------===//

#ifndef KILN_RUNTIME_CPU_MACHINE_H
#define KILN_RUNTIME_CPU_MACHINE_H

#include <stdbool.h>
#include <stddef.h>

/// Whether the CPU and the kernel support the instruction set extension with
/// LLVM's name `name[0, length)`. False for a name that is not known.
bool kiln_cpu_has(const char *name, size_t length);

/// How many CPUs the process may keep busy, given its affinity and its control
/// groups' quotas. At least 1.
int kiln_count_cpus(void);

/// The tightest quota, in CPUs rounded up, of the control groups mounted under
/// `root` that the file `membership` lists, and of their ancestors. INT_MAX if
/// there is none.
int kiln_read_cpu_quota(const char *membership, const char *root);

#endif // KILN_RUNTIME_CPU_MACHINE_H
