kiln_add_executable(kiln-check-graph KilnDriver kiln_runtime)

add_library(kiln_test_functions STATIC functions.c)
set_target_properties(kiln_test_functions PROPERTIES
  POSITION_INDEPENDENT_CODE ON)
target_link_libraries(kiln_test_functions PRIVATE kiln_runtime)

# It opens both at run time.
add_dependencies(kiln-check-graph kiln_emulator kiln_test_functions)
