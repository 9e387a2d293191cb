kiln_tablegen(${PROJECT_SOURCE_DIR}/include/kiln/Codegen/GPU/Passes.td
  Passes.h.inc -gen-pass-decls -name KilnGPU)

kiln_add_library(KilnCodegenGPU KilnCodegenCommon KilnTarget SchedIR)
