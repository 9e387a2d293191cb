kiln_add_executable(EmulatorTests KilnCodegenEmulation KilnEmit kiln_emulator
  GTest::gmock_main ${CMAKE_DL_LIBS})
add_dependencies(EmulatorTests kiln_runtime)

# The driver of test/e2e/test_emulator.py. What it does not define is found in
# the emulator.
add_library(kiln_saboteur MODULE Saboteur/Saboteur.cpp)
set_target_properties(kiln_saboteur PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_compile_options(kiln_saboteur PRIVATE ${KILN_WARNINGS})
target_link_options(kiln_saboteur PRIVATE -Wl,--no-as-needed)
target_link_libraries(kiln_saboteur PRIVATE kiln_emulator ${CMAKE_DL_LIBS})
