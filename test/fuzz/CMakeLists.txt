# kiln-fuzz, which docs/fuzzing.md describes. An ordinary build has it too, for
# the tests, but only KILN_FUZZ gives it sanitizers and coverage of the readers.
kiln_add_executable(kiln-fuzz KilnDriver kiln_runtime)
target_include_directories(kiln-fuzz PRIVATE ${PROJECT_SOURCE_DIR}/lib)
if(NOT KILN_FUZZ)
  target_link_options(kiln-fuzz PRIVATE -fsanitize=fuzzer)
  return()
endif()

# The checks left out cost most, and find nothing that AddressSanitizer misses.
set(flags -O1 -gline-tables-only -fno-omit-frame-pointer
  -fsanitize=fuzzer-no-link,address,undefined,float-cast-overflow
  -fno-sanitize=vptr,function,null,object-size -fno-sanitize-recover=all)
target_link_options(kiln-fuzz PRIVATE -fsanitize=fuzzer,address,undefined)
target_compile_options(kiln_runtime PRIVATE ${flags})
kiln_precompile_headers(pch ${flags})
list(APPEND flags -include-pch ${pch})

# The passes, and the code that TableGen writes, keep only their assertions.
# Instrumenting them too would more than double the time of this build.
foreach(library KilnSupport KilnShape KilnWeights KilnIR KilnInterpreter
    KilnBuilder KilnImportONNX KilnImportTF KilnDriver)
  get_target_property(sources ${library} SOURCES)
  set_target_properties(${library} PROPERTIES KILN_OWN_PCH ON)
  set_source_files_properties(${sources} TARGET_DIRECTORY ${library}
    PROPERTIES COMPILE_OPTIONS "-include-pch;${KILN_PCH}")
  list(FILTER sources EXCLUDE REGEX "/(KilnOps|KilnDialect)\\.cpp$")
  if(library STREQUAL KilnDriver)
    list(FILTER sources INCLUDE REGEX "/(Entries|Graph[A-Za-z]*)\\.cpp$")
  endif()
  set_source_files_properties(${sources} TARGET_DIRECTORY ${library}
    PROPERTIES COMPILE_OPTIONS "${flags}")
endforeach()
