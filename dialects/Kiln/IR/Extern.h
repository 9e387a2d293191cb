//===- Extern.h - Calls of the user's C functions -------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_EXTERN_H
#define KILN_DIALECTS_KILN_IR_EXTERN_H

#include "Kiln/IR/KilnOps.h"

#define GET_OP_CLASSES
#include "Kiln/IR/ExternOps.h.inc"

namespace kiln {

/// The bytes that a function has for saying why it fails.
inline constexpr int64_t kExternMessageBytes = 256;

/// Goes before a C function's name in generated code, until the code's own
/// names are settled.
inline constexpr llvm::StringLiteral kExternPrefix = "kiln.extern.";

bool isCIdentifier(StringRef name);

/// Begins the error of a failed call. `status` is a number, or stands for one.
std::string describeFailure(StringRef symbol, const Twine &status);

/// The addresses at which the interpreter finds the functions, by symbol.
llvm::StringMap<void *> &getExternAddresses(MLIRContext *context);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_EXTERN_H
