find_package(GTest REQUIRED)
include(KilnSanitizers)

# One program for each folder of test/unit.
file(GLOB suites CONFIGURE_DEPENDS unit/*/CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_subdirectory(fuzz)
endif()
add_subdirectory(random)

configure_file(lit/lit.site.cfg.py.in lit/lit.site.cfg.py @ONLY)
