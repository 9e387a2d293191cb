kiln_add_executable(kiln KilnDriver)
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
