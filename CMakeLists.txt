cmake_minimum_required(VERSION 3.25)

# Only clang can share precompiled headers, so it is the default where it is.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX} AND
   NOT DEFINED CMAKE_TOOLCHAIN_FILE AND NOT DEFINED ENV{CMAKE_TOOLCHAIN_FILE})
  find_program(KILN_CLANG clang++-22)
  if(KILN_CLANG)
    set(CMAKE_CXX_COMPILER ${KILN_CLANG})
  endif()
endif()

include(runtime/cmake/Version.cmake)
project(kiln VERSION ${KILN_VERSION} LANGUAGES C CXX)

if(NOT "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
    MATCHES "^Clang 22\\.")
  message(WARNING "kiln is tested only with clang 22. If ${CMAKE_CXX_COMPILER} "
    "fails or is too slow, install clang-22, and configure again with --fresh "
    "-DCMAKE_CXX_COMPILER=clang++-22.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Debian's LLVM has no assertions, so kiln keeps its own in every build type.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

set(can_test OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED KILN_BUILD_TESTS)
  find_package(GTest QUIET)
  if(TARGET GTest::gmock_main)
    set(can_test ON)
  else()
    message(STATUS "GoogleTest or GoogleMock is missing: no tests are built")
  endif()
endif()
option(KILN_BUILD_TESTS "Build the unit tests and configure lit" ${can_test})
option(KILN_FUZZ "Instrument the readers for kiln-fuzz" OFF)
option(KILN_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

set(KILN_WARNINGS -Wall -Wextra -Wno-unused-parameter)
if(KILN_WERROR)
  list(APPEND KILN_WARNINGS -Werror)
endif()

# lib/Graph lists the libraries that other folders have found.
set(CMAKE_FIND_PACKAGE_TARGETS_GLOBAL ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(KilnLLVM)
include(KilnTargets)

# In dependency order: a folder uses only those before it.
foreach(folder
    runtime
    emulator
    lib/Support
    lib/Shape
    lib/Weights
    lib/Target
    dialects/Kiln/IR
    dialects/Sched/IR
    lib/Interpreter
    lib/Builder
    lib/Training
    dialects/Kiln/Transforms
    dialects/Kiln/Quantization
    dialects/Kiln/Autodiff
    dialects/Kiln/Debug
    dialects/Kiln/Precision
    dialects/Kiln/Fusion
    dialects/Kiln/Placement
    dialects/Sched/Transforms
    lib/Import/ONNX
    lib/Import/TF
    lib/Conversion
    lib/Codegen/Common
    lib/Codegen/CPU
    lib/Codegen/GPU
    lib/Codegen/Emulation
    lib/Emit
    lib/Inspect
    lib/Driver
    lib/Graph
    tools/kiln
    tools/kiln-opt)
  add_subdirectory(${folder})
endforeach()

include(KilnInstall)

if(KILN_BUILD_TESTS)
  add_subdirectory(test)
endif()
