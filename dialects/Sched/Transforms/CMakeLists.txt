kiln_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Sched)

kiln_add_library(SchedTransforms SchedIR)
