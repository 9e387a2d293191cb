kiln_add_executable(kiln-opt KilnAutodiff KilnCodegenCPU KilnCodegenGPU
  KilnConversion KilnPlacement KilnPrecision KilnQuantization KilnTransforms
  SchedTransforms)
