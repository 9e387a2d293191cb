//===- Interface.h - The C interface of a compiled model ------------------===//
//
// A model called NAME is reached through the descriptor NAME_model, and a typed
// function NAME_E for each entry E. The header declares what the object
// defines.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_EMIT_INTERFACE_H
#define KILN_EMIT_INTERFACE_H

#include "kiln/Codegen/GPU/DeviceCode.h"
#include "kiln/Emit/Contents.h"
#include "kiln/Emit/Devices.h"
#include "kiln/Emit/ProfileRows.h"
#include "kiln/Target/Target.h"

#include "llvm/IR/Module.h"

namespace kiln {

class WeightsFile;

inline constexpr llvm::StringLiteral kDescriptorSuffix = "_model";

/// The default NAME for the output file `path`: its stem, as a C identifier.
std::string getDefaultModelName(StringRef path);

/// Refuses a NAME that is no C identifier, or that the runtime's symbols use.
Error checkModelName(StringRef name);

/// What a model with a GPU target has besides its host code.
struct GPUProgram {
  DeviceLayout layout;
  SmallVector<DeviceKernel, 0> kernels;
  /// The library that loads `image`, which is a constant of the host's module.
  StringRef driver;
  llvm::Constant *image = nullptr;
};

/// Adds the descriptor and typed functions to the result of `translateToLLVM`,
/// and gives everything else internal linkage. The first values of `variables`,
/// and the constants of `gpu`, are let go of as they are copied: into `weights`
/// if there is one, which must be open, and else into the module.
void addInterface(llvm::Module &module, StringRef name,
                  ArrayRef<Signature> entries, const Target &target,
                  SmallVector<VariableSpec, 0> variables = {},
                  GPUProgram *gpu = nullptr,
                  const std::optional<ProfileRows> &profile = std::nullopt,
                  WeightsFile *weights = nullptr);

/// The C type of an element: "float", "uint8_t".
StringRef getCType(DType type);

/// Separates the pairs that would close a comment, open one or be a trigraph.
std::string escapeForComment(StringRef text);

/// Writes the header, which is valid C99 and C++ whatever the tensors' names.
void writeHeader(StringRef name, ArrayRef<Signature> entries,
                 const Target &target, raw_ostream &os);

} // namespace kiln

#endif // KILN_EMIT_INTERFACE_H
