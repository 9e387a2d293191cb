kiln_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name KilnPrecision)

kiln_add_library(KilnPrecision KilnIR KilnTransforms)
