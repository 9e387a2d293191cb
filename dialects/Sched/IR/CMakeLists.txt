kiln_tablegen(SchedOps.td SchedDialect.h.inc -gen-dialect-decls -dialect=sched)
kiln_tablegen(SchedOps.td SchedDialect.cpp.inc -gen-dialect-defs -dialect=sched)
kiln_tablegen(SchedOps.td SchedTypes.h.inc -gen-typedef-decls -typedefs-dialect=sched)
kiln_tablegen(SchedOps.td SchedTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=sched)
kiln_tablegen(SchedOps.td SchedOps.h.inc -gen-op-decls)
kiln_tablegen(SchedOps.td SchedOps.cpp.inc -gen-op-defs)

kiln_add_library(SchedIR KilnIR)
