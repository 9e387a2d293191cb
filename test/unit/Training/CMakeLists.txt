kiln_add_executable(TrainingTests KilnTraining GTest::gtest_main)
