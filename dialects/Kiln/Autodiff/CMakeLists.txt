kiln_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name KilnAutodiff)

kiln_add_library(KilnAutodiff KilnIR KilnTransforms)
