kiln_add_library(KilnDriver KilnCodegenCPU KilnConversion KilnEmit
  KilnInterpreter KilnTransforms SchedTransforms ${CMAKE_DL_LIBS})
if(TARGET KilnImportONNX)
  target_link_libraries(KilnDriver PUBLIC KilnImportONNX)
  set_source_files_properties(Pipeline.cpp PROPERTIES COMPILE_DEFINITIONS KILN_HAS_ONNX)
endif()
