kiln_add_library(KilnInterpreter KilnIR)
set_source_files_properties(Extern.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/runtime/include)
