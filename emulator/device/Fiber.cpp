//===- Fiber.cpp - Stacks for the threads of a block ----------------------===//

#include "device/Fiber.h"

#include "core/Failure.h"

#include <sys/mman.h>
#include <unistd.h>

using namespace kiln::emulator;

extern "C" [[gnu::visibility("hidden")]] void kilnStartFiber();

// swapcontext makes a system call each time. These leave by a jump, since the
// CPU would predict a return to the wrong stack's caller.
#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .globl kilnSwitchStacks, kilnStartFiber
  .hidden kilnSwitchStacks, kilnStartFiber
  .p2align 4
kilnSwitchStacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
kilnStartFiber:
  mov %r14, %rdi
  call *%r15
  ud2
  .popsection
)");
static constexpr int kSavedWords = 7, kResumeWord = 6;
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .globl kilnSwitchStacks, kilnStartFiber
  .hidden kilnSwitchStacks, kilnStartFiber
  .p2align 4
kilnSwitchStacks:
  stp x19, x20, [sp, #-160]!
  stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]; stp x25, x26, [sp, #48]
  stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]; stp d8, d9, [sp, #96]
  stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]; ldp x25, x26, [sp, #48]
  ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]; ldp d8, d9, [sp, #96]
  ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  ldp x19, x20, [sp], #160
  ret
kilnStartFiber:
  mov x0, x20
  blr x19
  brk #0
  .popsection
)");
static constexpr int kSavedWords = 20, kResumeWord = 11;
#else
#error "the emulator runs on x86-64 and AArch64"
#endif

Stacks::~Stacks() {
  for (void *mapping : mappings)
    munmap(mapping, kBytes);
}

char *Stacks::take() {
  if (!unused.empty()) {
    char *stack = unused.back();
    unused.pop_back();
    return stack;
  }
  void *mapping = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED)
    fail(Result::OutOfMemory, "the host cannot spare a stack for a thread");
  mappings.push_back(mapping);
  mprotect(mapping, getpagesize(), PROT_NONE);
  // Staggered, or all would compete for the same sets of the cache.
  size_t stagger = all.size() * 832 % (32 << 10);
  return all.emplace_back(static_cast<char *>(mapping) + kBytes - stagger);
}

void *Stacks::prepare(char *stack, void (*entry)(void *), void *argument) {
  void **saved = reinterpret_cast<void **>(stack) - kSavedWords;
  saved[0] = reinterpret_cast<void *>(entry);
  saved[1] = argument;
  saved[kResumeWord] = reinterpret_cast<void *>(kilnStartFiber);
  return static_cast<void *>(saved);
}
