# The library that users link. It needs nothing but libc: the compiler also
# links it into shared objects, without start files or libgcc.
file(GLOB sources CONFIGURE_DEPENDS core/*.c cpu/*.c cuda/*.c state/*.c)
add_library(kiln_runtime STATIC ${sources})
set_target_properties(kiln_runtime PROPERTIES
  C_STANDARD 11
  C_EXTENSIONS OFF
  C_VISIBILITY_PRESET hidden
  POSITION_INDEPENDENT_CODE ON)
target_include_directories(kiln_runtime PUBLIC include)
target_compile_options(kiln_runtime PRIVATE ${KILN_WARNINGS}
  -Wshadow -Wmissing-prototypes)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_compile_options(kiln_runtime PRIVATE -mno-outline-atomics)
endif()

find_package(Threads REQUIRED)
target_link_libraries(kiln_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
