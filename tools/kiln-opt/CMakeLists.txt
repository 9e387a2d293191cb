kiln_add_executable(kiln-opt KilnCodegenCPU KilnConversion KilnTransforms
  SchedTransforms)
