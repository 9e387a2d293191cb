kiln_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name KilnPlacement)

kiln_add_library(KilnPlacement KilnTransforms)
