kiln_tablegen(SchedOps.td SchedDialect.h.inc -gen-dialect-decls -dialect=sched)
kiln_tablegen(SchedOps.td SchedDialect.cpp.inc -gen-dialect-defs -dialect=sched)
kiln_tablegen(SchedOps.td SchedTypes.h.inc -gen-typedef-decls -typedefs-dialect=sched)
kiln_tablegen(SchedOps.td SchedTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=sched)
kiln_tablegen(SchedOps.td SchedOps.h.inc -gen-op-decls)
kiln_tablegen(SchedOps.td SchedOps.cpp.inc -gen-op-defs)
# Few passes know these ops, so they have headers of their own.
kiln_tablegen(ExchangeOps.td ExchangeOps.h.inc -gen-op-decls -op-include-regex=exchange)
kiln_tablegen(ExchangeOps.td ExchangeOps.cpp.inc -gen-op-defs -op-include-regex=exchange)
kiln_tablegen(CallOps.td CallOps.h.inc -gen-op-decls -op-include-regex=call)
kiln_tablegen(CallOps.td CallOps.cpp.inc -gen-op-defs -op-include-regex=call)

kiln_add_library(SchedIR KilnIR)
