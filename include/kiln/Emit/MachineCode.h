//===- MachineCode.h - From LLVM IR to an object file ---------------------===//

#ifndef KILN_EMIT_MACHINECODE_H
#define KILN_EMIT_MACHINECODE_H

#include "kiln/Target/Target.h"

#include "llvm/IR/Module.h"

namespace kiln {

enum class CodeFormat : uint8_t { LLVM, Assembly, Object };

/// Verifies `module`, and runs LLVM's optimiser over it.
Error optimize(llvm::Module &module, const Target &target);

/// Writes `module`, which is of no further use. In the text formats, large
/// weights are only declared.
void writeCode(llvm::Module &module, const Target &target, CodeFormat format,
               llvm::raw_pwrite_stream &os);

} // namespace kiln

#endif // KILN_EMIT_MACHINECODE_H
