# Finds LLVM and MLIR, and precompiles their headers.

find_package(MLIR CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "kiln needs MLIR 22. Set MLIR_DIR, or run ./dev build, "
    "which installs it. The runtime alone needs no LLVM: cmake -S runtime.")
elseif(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "kiln needs MLIR 22, but ${MLIR_DIR} has "
    "${LLVM_PACKAGE_VERSION}. Set MLIR_DIR, or run ./dev build.")
endif()

set(KILN_PCH_DIR ${PROJECT_BINARY_DIR}/pch CACHE PATH
  "Where the precompiled LLVM and MLIR headers are kept")

# The header is precompiled at configure time into a folder named after all
# that affects it. CMake's own support bakes the build folder's path into the
# result, which would stop ccache from sharing objects between checkouts.
# Further arguments are flags that its users add.
function(kiln_precompile_headers result)
  set(source ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  string(TOUPPER ${CMAKE_BUILD_TYPE} config)
  separate_arguments(flags NATIVE_COMMAND
    "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${config}} -std=c++20")
  list(APPEND flags ${ARGN})
  foreach(folder ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
    list(APPEND flags -isystem ${folder})
  endforeach()

  # The preprocessed text changes with any header it reaches, the system's too.
  execute_process(
    COMMAND ${CMAKE_CXX_COMPILER} ${flags} -E -P -x c++ -
    INPUT_FILE ${source} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} --version
    OUTPUT_VARIABLE version)
  string(SHA1 key "${version} ${flags} ${text}")

  set(header ${KILN_PCH_DIR}/${key}/Precompiled.h)
  file(LOCK ${KILN_PCH_DIR}/${key} DIRECTORY GUARD FUNCTION)
  if(NOT EXISTS ${header}.pch)
    message(STATUS "Precompiling the LLVM and MLIR headers")
    file(COPY_FILE ${source} ${header})
    execute_process(
      COMMAND ${CMAKE_CXX_COMPILER} ${flags} -fpch-instantiate-templates
        -Xclang -fno-pch-timestamp -x c++-header ${header} -o ${header}.pch
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
  set(${result} ${header}.pch PARENT_SCOPE)
endfunction()

# What every part of the compiler builds with.
add_library(KilnOptions INTERFACE)
target_include_directories(KilnOptions INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/dialects)
target_include_directories(KilnOptions SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/dialects
  ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
target_compile_options(KilnOptions INTERFACE ${KILN_WARNINGS})
target_link_libraries(KilnOptions INTERFACE MLIR LLVM)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  kiln_precompile_headers(KILN_PCH)
  # A library with KILN_OWN_PCH gives each of its sources one.
  set(is_shared $<NOT:$<BOOL:$<TARGET_PROPERTY:KILN_OWN_PCH>>>)
  target_compile_options(KilnOptions INTERFACE "SHELL:-Xclang -fno-pch-timestamp"
    "$<${is_shared}:SHELL:-include-pch \"${KILN_PCH}\">")
endif()
