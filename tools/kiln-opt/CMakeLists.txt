kiln_add_executable(kiln-opt KilnAutodiff KilnCodegenCPU KilnConversion
  KilnTransforms SchedTransforms)
