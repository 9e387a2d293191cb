kiln_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name KilnQuantization)

kiln_add_library(KilnQuantization KilnIR KilnInterpreter KilnTransforms)
