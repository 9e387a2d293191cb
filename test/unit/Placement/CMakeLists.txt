kiln_add_executable(PlacementTests KilnPlacement GTest::gtest_main)
