kiln_add_executable(ShapeTests KilnShape GTest::gtest_main)
