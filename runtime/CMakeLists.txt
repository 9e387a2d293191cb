# The library that users link. It needs nothing but libc: the compiler also
# links it into shared objects, without start files or libgcc.
#
# This folder is also a project of its own, which needs only a C compiler.
cmake_minimum_required(VERSION 3.21)
include(cmake/Version.cmake)
project(kiln_runtime VERSION ${KILN_VERSION} LANGUAGES C)

file(GLOB sources CONFIGURE_DEPENDS core/*.c cpu/*.c cuda/*.c state/*.c
  weights/*.c)
add_library(kiln_runtime STATIC ${sources})
add_library(kiln::runtime ALIAS kiln_runtime)
set_target_properties(kiln_runtime PROPERTIES
  C_STANDARD 11
  C_EXTENSIONS OFF
  C_VISIBILITY_PRESET hidden
  POSITION_INDEPENDENT_CODE ON)
target_include_directories(kiln_runtime PUBLIC include)
# With no build type, CMake would not optimise.
target_compile_options(kiln_runtime PRIVATE ${KILN_WARNINGS}
  -Wshadow -Wmissing-prototypes $<$<CONFIG:>:-O2>)

include(CheckCCompilerFlag)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  check_c_compiler_flag(-mno-outline-atomics KILN_HAS_OUTLINE_ATOMICS)
  if(KILN_HAS_OUTLINE_ATOMICS)
    target_compile_options(kiln_runtime PRIVATE -mno-outline-atomics)
  endif()
endif()

find_package(Threads REQUIRED)
target_link_libraries(kiln_runtime PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

option(KILN_MPI "Build libkiln_mpi and kiln's plugin, if MPI is found" ON)
if(KILN_MPI AND NOT CMAKE_CROSSCOMPILING)
  find_package(MPI 3.0 QUIET COMPONENTS C)
  if(MPI_C_FOUND)
    add_subdirectory(mpi)
  else()
    message(STATUS "MPI is missing: libkiln_mpi and its plugin are not built")
  endif()
endif()

include(cmake/KilnAddModel.cmake)

# The folders are fixed, rather than GNUInstallDirs', since the compiler and
# the files below find the rest of an installation by relative paths.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(kilnConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
configure_file(cmake/kilnConfig.cmake.in kilnConfig.cmake @ONLY)
configure_file(cmake/kiln.pc.in kiln.pc @ONLY)
install(TARGETS kiln_runtime ARCHIVE DESTINATION lib)
install(DIRECTORY include/kiln DESTINATION include PATTERN abi.h EXCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/kiln.pc DESTINATION lib/pkgconfig)
install(FILES cmake/KilnAddModel.cmake ${PROJECT_BINARY_DIR}/kilnConfig.cmake
  ${PROJECT_BINARY_DIR}/kilnConfigVersion.cmake DESTINATION lib/cmake/kiln)
