kiln_add_library(KilnBuilder KilnIR KilnInterpreter)
set_source_files_properties(Initialization.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/runtime/include)
