find_package(LLD REQUIRED CONFIG HINTS ${MLIR_DIR}/../lld)
kiln_add_library(KilnEmit KilnIR KilnTarget SchedIR lldELF)
target_include_directories(KilnEmit PUBLIC ${PROJECT_SOURCE_DIR}/runtime/include)
