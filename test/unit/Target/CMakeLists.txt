kiln_add_executable(TargetTests KilnTarget GTest::gtest_main)
