//===- LLVM.h - LLVM and MLIR names used unqualified ----------------------===//

#ifndef KILN_SUPPORT_LLVM_H
#define KILN_SUPPORT_LLVM_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

namespace kiln {

using llvm::ArrayRef;
using llvm::cast;
using llvm::DenseMap;
using llvm::dyn_cast;
using llvm::Error;
using llvm::Expected;
using llvm::failed;
using llvm::failure;
using llvm::FailureOr;
using llvm::function_ref;
using llvm::isa;
using llvm::LogicalResult;
using llvm::MutableArrayRef;
using llvm::raw_ostream;
using llvm::SmallVector;
using llvm::SmallVectorImpl;
using llvm::StringRef;
using llvm::succeeded;
using llvm::success;
using llvm::Twine;

/// An error whose message is for the user.
inline Error makeError(const Twine &message) {
  return llvm::createStringError(message);
}

} // namespace kiln

#endif // KILN_SUPPORT_LLVM_H
