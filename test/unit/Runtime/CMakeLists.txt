# Not kiln_add_executable: the runtime must work without LLVM.
kiln_glob_sources(sources)
add_executable(RuntimeTests ${sources})
target_include_directories(RuntimeTests PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
target_compile_options(RuntimeTests PRIVATE ${KILN_WARNINGS})
target_link_libraries(RuntimeTests PRIVATE kiln_runtime GTest::gmock_main)
target_compile_definitions(RuntimeTests PRIVATE
  KILN_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/data")

kiln_add_sanitized_tests(RuntimeASanTests RuntimeTests GTest::gmock_main)

# ThreadSanitizer must see the tests' own accesses too.
add_executable(PoolTSanTests Models.cpp PoolTest.cpp)
target_link_libraries(PoolTSanTests PRIVATE kiln_runtime_tsan GTest::gmock_main)
kiln_sanitize(PoolTSanTests)
