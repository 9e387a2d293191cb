//===- EmitSuppress.h - The kernel of non-maximum suppression -------------===//

#ifndef KILN_LIB_CONVERSION_EMITSUPPRESS_H
#define KILN_LIB_CONVERSION_EMITSUPPRESS_H

#include "Kernel.h"

#include "Kiln/IR/Suppress.h"

namespace kiln {

/// Fills `kernel` with scalar loops, as `emitLoops` does.
void emitSuppress(Kernel &kernel, SuppressOp op);

} // namespace kiln

#endif // KILN_LIB_CONVERSION_EMITSUPPRESS_H
