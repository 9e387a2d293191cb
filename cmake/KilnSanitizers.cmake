# The runtime again under sanitizers, for tests. These need the compiler's own
# libraries, so only the target KilnSanitized builds them.

add_custom_target(KilnSanitized)

function(kiln_sanitize target)
  set_target_properties(${target} PROPERTIES
    EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(KilnSanitized ${target})
endfunction()

function(kiln_add_sanitized_runtime name sanitizers)
  get_target_property(sources kiln_runtime SOURCES)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/runtime/include)
  target_compile_options(${name} PUBLIC
    -O1 -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  target_link_options(${name} PUBLIC -fsanitize=${sanitizers})
  target_link_libraries(${name} PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
  kiln_sanitize(${name})
endfunction()

kiln_add_sanitized_runtime(kiln_runtime_asan address,undefined)
kiln_add_sanitized_runtime(kiln_runtime_tsan thread)

# kiln_add_sanitized_tests(NAME SUITE LIBRARY...) links the objects that SUITE
# has compiled with the runtime under AddressSanitizer and UBSan.
function(kiln_add_sanitized_tests name suite)
  add_executable(${name} $<TARGET_OBJECTS:${suite}>)
  target_link_libraries(${name} PRIVATE kiln_runtime_asan ${ARGN})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  kiln_sanitize(${name})
endfunction()
