kiln_add_executable(FusionTests KilnFusion GTest::gtest_main)
