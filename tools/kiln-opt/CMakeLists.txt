kiln_add_executable(kiln-opt KilnAutodiff KilnCodegenCPU KilnCodegenGPU
  KilnConversion KilnDebug KilnPlacement KilnPrecision KilnQuantization KilnTransforms
  SchedTransforms)
