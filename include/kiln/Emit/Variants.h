//===- Variants.h - One object from the code for several CPUs -------------===//

#ifndef KILN_EMIT_VARIANTS_H
#define KILN_EMIT_VARIANTS_H

#include "kiln/Support/LLVM.h"

#include "llvm/IR/Module.h"

namespace kiln {

/// A model's code for one CPU, after `addInterface`.
struct VariantCode {
  std::string cpu;
  std::unique_ptr<llvm::Module> module;
};

/// The bytes of constant data that joining `variants` would keep.
int64_t countSharedBytes(ArrayRef<VariantCode> variants);

/// Joins the variants of the model `name`, which share an LLVM context and go
/// from the least capable to the most. The first keeps the public symbols, and
/// its descriptor leads to the others. Equal constants are kept once.
Expected<std::unique_ptr<llvm::Module>>
joinVariants(StringRef name, MutableArrayRef<VariantCode> variants);

} // namespace kiln

#endif // KILN_EMIT_VARIANTS_H
