kiln_add_executable(kiln KilnDriver)
# glibc's heap scatters the ops of a large graph, and then walking them takes
# twice as long. The libraries leave the choice to the program that links them.
find_library(KILN_JEMALLOC jemalloc)
if(KILN_JEMALLOC)
  target_link_libraries(kiln PRIVATE ${KILN_JEMALLOC})
endif()
# Only the file that prints the version is rebuilt when it changes.
set_source_files_properties(kiln.cpp PROPERTIES
  COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
# It is linked into each shared library that kiln writes, not into kiln.
add_dependencies(kiln kiln_runtime)
# kiln opens it for --emulate.
add_dependencies(kiln kiln_emulator)
# And this one for --distributed.
if(TARGET kiln_mpi_plugin)
  add_dependencies(kiln kiln_mpi_plugin)
endif()
