# These tests see only the public header, as a user's program does.
kiln_glob_sources(sources)
add_executable(GraphTests ${sources})
target_link_libraries(GraphTests PRIVATE KilnGraph GTest::gtest_main)
target_include_directories(GraphTests PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
target_compile_options(GraphTests PRIVATE ${KILN_WARNINGS})
