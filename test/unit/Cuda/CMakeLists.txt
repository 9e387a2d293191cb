# The CUDA runtime, on the emulator.
kiln_glob_sources(sources)
add_executable(CudaTests ${sources})
target_include_directories(CudaTests PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
target_compile_options(CudaTests PRIVATE ${KILN_WARNINGS})
target_link_libraries(CudaTests
  PRIVATE kiln_runtime kiln_emulator GTest::gmock_main)
target_compile_definitions(CudaTests PRIVATE
  KILN_EMULATOR="$<TARGET_FILE:kiln_emulator>")

find_path(KILN_CUDA_HEADERS cuda.h
  HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(KILN_CUDA_HEADERS)
  target_include_directories(CudaTests SYSTEM PRIVATE ${KILN_CUDA_HEADERS})
  target_compile_definitions(CudaTests PRIVATE
    KILN_CUDA_HEADER="${KILN_CUDA_HEADERS}/cuda.h")
endif()

kiln_add_sanitized_tests(CudaASanTests CudaTests kiln_emulator GTest::gmock_main)
