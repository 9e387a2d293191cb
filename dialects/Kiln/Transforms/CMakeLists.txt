kiln_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name KilnTransforms)

kiln_add_library(KilnTransforms KilnIR KilnInterpreter)
