kiln_add_executable(SupportTests KilnSupport GTest::gtest_main)
