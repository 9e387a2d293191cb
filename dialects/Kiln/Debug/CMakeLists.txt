kiln_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name KilnDebug)

kiln_add_library(KilnDebug KilnIR KilnTransforms)
