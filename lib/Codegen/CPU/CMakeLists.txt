kiln_tablegen(${PROJECT_SOURCE_DIR}/include/kiln/Codegen/CPU/Passes.td
  Passes.h.inc -gen-pass-decls -name KilnCPU)

kiln_add_library(KilnCodegenCPU KilnCodegenCommon KilnTarget SchedIR)
