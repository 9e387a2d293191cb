kiln_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name KilnFusion)

kiln_add_library(KilnFusion KilnIR KilnInterpreter KilnTarget)
