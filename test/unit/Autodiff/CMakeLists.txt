kiln_add_executable(AutodiffTests KilnAutodiff GTest::gtest_main)
