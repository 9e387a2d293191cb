//===- Attachment.h - State that lasts as long as a context ---------------===//

#ifndef KILN_DIALECTS_KILN_IR_ATTACHMENT_H
#define KILN_DIALECTS_KILN_IR_ATTACHMENT_H

#include "Kiln/IR/KilnTypes.h"

#include "mlir/IR/DialectInterface.h"

namespace kiln {

/// A `T` that the kiln dialect keeps for a layer above it, whose types it does
/// not know. It must own no IR, which cannot outlive the context's tables.
template <typename T>
class Attachment : public mlir::DialectInterface::Base<Attachment<T>> {
public:
  explicit Attachment(mlir::Dialect *dialect)
      : mlir::DialectInterface::Base<Attachment>(dialect) {}

  /// The first use makes it, so that must not be on one of several threads.
  static T &get(MLIRContext *context) {
    auto *dialect = context->getOrLoadDialect<KilnDialect>();
    auto *found = dialect->getRegisteredInterface<Attachment>();
    return (found ? *found : dialect->addInterface<Attachment>()).value;
  }

private:
  T value = {};
};

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_ATTACHMENT_H
