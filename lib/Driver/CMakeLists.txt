kiln_add_library(KilnDriver KilnAutodiff KilnCodegenCPU KilnCodegenEmulation
  KilnCodegenGPU KilnConversion KilnDebug KilnEmit KilnImportONNX KilnImportTF
  KilnInspect KilnInterpreter KilnPlacement KilnPrecision KilnQuantization
  KilnTraining KilnTransforms SchedTransforms
  ${CMAKE_DL_LIBS})
