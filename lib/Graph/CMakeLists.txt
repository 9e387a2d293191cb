# The runtime goes inside the library, so that a program can compile a graph
# wherever it is installed.
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/RuntimeArchive.cpp)
set(script ${PROJECT_SOURCE_DIR}/cmake/EmbedFile.cmake)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DINPUT=$<TARGET_FILE:kiln_runtime>
    -DOUTPUT=${embedded} -DFUNCTION=getRuntimeArchive -P ${script}
  DEPENDS kiln_runtime ${script}
  COMMENT "Embedding the runtime")

# The dependencies are private: a program that links KilnGraph gets none of
# kiln's compiler flags, and none of LLVM's headers.
kiln_glob_sources(sources)
add_library(KilnGraph STATIC ${sources} ${embedded})
target_link_libraries(KilnGraph PRIVATE KilnOptions KilnDriver KilnTraining)
target_include_directories(KilnGraph INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(KilnGraph INTERFACE cxx_std_17)
add_dependencies(KilnGraph KilnGenerated)

kiln_write_link_flags(KilnGraph ${PROJECT_BINARY_DIR}/kiln-graph.flags)
