//===- Passes.td - From graphs to programs --------------------------------===//

#ifndef KILN_CONVERSION_PASSES_TD
#define KILN_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def LimitSizes : Pass<"kiln-limit-sizes", "::mlir::func::FuncOp"> {
  let summary = "Makes a call refuse sizes that could overflow";
  let description = [{
    Adds a `require` that each tensor, stored or not, is within the limit on
    elements, with an empty axis counted as 1, and that no term of a size
    overflows. So no stride, offset or count that a kernel derives from them
    does. The conditions only divide, and cannot overflow themselves. Tensors
    with the same open sizes share one, and bounded sizes need none.
  }];
}

def KilnToSched : Pass<"kiln-to-sched", "::mlir::ModuleOp"> {
  let summary = "Turns fusions into kernels, and entries into host programs";
  let description = [{
    Each fusion becomes a kernel, or one for each piece of a `concat`, `pad` or
    `pack`. Equal kernels are emitted once. A kernel knows nothing of symbols:
    each size that is not a constant is an argument. Past `max-variants`, so are
    the offsets and scalars in which a kernel would differ from an earlier one.

    A kernel is a chain of `linalg.generic` ops over one set of loops, parallel
    ones first. Each op but the last reduces, and the last is written to the
    output. Operands are strided views of the buffers, so views cost nothing and
    adjacent loops are merged where all strides allow. Scatter, sort and
    cumulate do not fit linalg, and are an `scf.forall` around scalar loops.
  }];
  let options = [
    Option<"profile", "profile", "bool", "false",
           "Note each fusion's nodes, FLOPs and bytes on its launches">,
    Option<"maxVariants", "max-variants", "int64_t", "128",
           "The most kernels that differ from another only in numbers">
  ];
  let dependentDialects = [
    "::kiln::sched::SchedDialect", "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

#endif // KILN_CONVERSION_PASSES_TD
