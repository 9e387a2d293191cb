kiln_add_library(KilnDriver KilnAutodiff KilnCodegenCPU KilnConversion KilnEmit
  KilnImportONNX KilnImportTF KilnInterpreter KilnTraining KilnTransforms SchedTransforms
  ${CMAKE_DL_LIBS})
