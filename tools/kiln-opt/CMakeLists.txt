kiln_add_executable(kiln-opt KilnTransforms)
