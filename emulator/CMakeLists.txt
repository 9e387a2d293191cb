# What the compiler writes into an object for the emulator to read.
add_library(KilnEmulatorImage INTERFACE)
target_include_directories(KilnEmulatorImage INTERFACE include)

# Stands in for libcuda.so.1. It needs neither LLVM nor the CUDA toolkit.
file(GLOB sources CONFIGURE_DEPENDS core/*.cpp device/*.cpp driver/*.cpp)
add_library(kiln_emulator SHARED ${sources})
set_target_properties(kiln_emulator PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(kiln_emulator PRIVATE .)
target_compile_options(kiln_emulator PRIVATE ${KILN_WARNINGS})
# Its signal handler and its report outlive a dlclose.
target_link_options(kiln_emulator PRIVATE -Wl,-z,nodelete -Wl,-Bsymbolic)
find_package(Threads REQUIRED)
target_link_libraries(kiln_emulator
  PUBLIC KilnEmulatorImage PRIVATE Threads::Threads)
