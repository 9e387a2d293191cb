kiln_add_executable(SchedTests SchedTransforms GTest::gtest_main)
