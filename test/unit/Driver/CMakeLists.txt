kiln_add_executable(DriverTests KilnDriver GTest::gtest_main)
add_dependencies(DriverTests kiln_runtime)
