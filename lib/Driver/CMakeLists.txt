kiln_add_library(KilnDriver KilnCodegenCPU KilnConversion KilnEmit
  KilnImportONNX KilnInterpreter KilnTransforms SchedTransforms ${CMAKE_DL_LIBS})
