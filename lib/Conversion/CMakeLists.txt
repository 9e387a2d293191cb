kiln_tablegen(${PROJECT_SOURCE_DIR}/include/kiln/Conversion/Passes.td
  Passes.h.inc -gen-pass-decls -name KilnConversion)

kiln_add_library(KilnConversion KilnFusion SchedIR)
