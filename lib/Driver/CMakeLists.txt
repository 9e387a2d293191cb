kiln_add_library(KilnDriver KilnAutodiff KilnCodegenCPU KilnCodegenEmulation
  KilnCodegenGPU KilnConversion KilnDebug KilnEmit KilnImportONNX KilnImportTF
  KilnInspect KilnInterpreter KilnPlacement KilnPrecision KilnQuantization
  KilnTraining KilnTransforms SchedTransforms
  ${CMAKE_DL_LIBS})
# It calls the plugin for MPI through a table that the runtime declares.
set_source_files_properties(Ranks.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/runtime)
