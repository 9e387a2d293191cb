kiln_add_executable(BuilderTests KilnBuilder GTest::gtest_main)
