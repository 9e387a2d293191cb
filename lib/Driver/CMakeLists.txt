kiln_add_library(KilnDriver KilnAutodiff KilnCodegenCPU KilnCodegenEmulation
  KilnCodegenGPU KilnConversion KilnEmit KilnImportONNX KilnImportTF
  KilnInterpreter KilnPlacement KilnPrecision KilnQuantization
  KilnTraining KilnTransforms SchedTransforms
  ${CMAKE_DL_LIBS})
