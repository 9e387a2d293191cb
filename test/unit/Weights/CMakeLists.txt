kiln_add_executable(WeightsTests KilnWeights GTest::gtest_main)
