# What `cmake --install` and the Debian package hold, besides what the runtime's
# own project installs. docs/install.md lists it.

# The same names serve a project that adds kiln as a subdirectory.
add_executable(kiln::compiler ALIAS kiln)
add_library(kiln::graph ALIAS KilnGraph)

# With these the build folder is laid out as an installation, for `kiln config`.
file(GLOB headers CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/runtime/include/kiln/*.h)
list(FILTER headers EXCLUDE REGEX "/abi\\.h$")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/kiln)
foreach(header ${headers})
  cmake_path(GET header FILENAME name)
  file(CREATE_LINK ${header} ${PROJECT_BINARY_DIR}/include/kiln/${name} SYMBOLIC)
endforeach()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
set(staging ${PROJECT_BINARY_DIR}/install)
file(MAKE_DIRECTORY ${staging})
add_custom_target(KilnInstallable ALL)

# The programs. The loader does not look in MLIR's folder by itself. Were
# the build's path another than the installed one, CMake would pad it with an
# empty entry, which means the current folder.
set_target_properties(kiln kiln-opt PROPERTIES
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS kiln kiln-opt kiln_emulator
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
add_dependencies(KilnInstallable kiln kiln-opt kiln_emulator kiln_runtime)

# A build for another machine makes its own runtime from these.
install(DIRECTORY runtime DESTINATION share/kiln
  PATTERN .clang-tidy EXCLUDE REGEX "/runtime/build[^/]*$" EXCLUDE)

install(FILES README.md DESTINATION share/doc/kiln)
install(DIRECTORY docs examples DESTINATION share/doc/kiln
  PATTERN __pycache__ EXCLUDE)

# Installs what `kiln --generate FORMAT` prints as FOLDER/NAME.
function(kiln_install_generated format folder name)
  add_custom_command(OUTPUT ${staging}/${name}
    COMMAND kiln --generate ${format} > ${staging}/${name}
    DEPENDS kiln COMMENT "Generating ${name}" VERBATIM)
  target_sources(KilnInstallable PRIVATE ${staging}/${name})
  install(FILES ${staging}/${name} DESTINATION ${folder})
endfunction()
kiln_install_generated(man share/man/man1 kiln.1)
kiln_install_generated(bash share/bash-completion/completions kiln.bash)
kiln_install_generated(zsh share/zsh/site-functions _kiln)

# The path by which programs load a shared library. Unlike libNAME.so, it is
# there without a development package, and unlike the real file it outlasts an
# upgrade.
function(kiln_get_loader_path file result)
  file(REAL_PATH ${file} file)
  execute_process(COMMAND ${CMAKE_READELF} -d ${file} OUTPUT_VARIABLE dynamic
    COMMAND_ERROR_IS_FATAL ANY)
  if(dynamic MATCHES "SONAME[^[]*\\[([^]]+)\\]")
    cmake_path(REPLACE_FILENAME file ${CMAKE_MATCH_1})
  endif()
  set(${result} ${file} PARENT_SCOPE)
endfunction()

# The graph API is one archive of all kiln's objects. Other projects' archives,
# which are lld's, are installed beside it.
kiln_list_libraries(KilnGraph libraries)
set(objects "")
set(archives "")
set(archive_flags "")
set(system "")
foreach(library ${libraries})
  if(TARGET ${library})
    get_target_property(is_imported ${library} IMPORTED)
    if(NOT is_imported)
      list(APPEND objects $<TARGET_OBJECTS:${library}>)
      continue()
    endif()
    get_target_property(library ${library} LOCATION)
  endif()
  if(library MATCHES "\\.a$")
    install(FILES ${library} DESTINATION lib/kiln)
    cmake_path(GET library FILENAME name)
    list(APPEND archives "\${kiln_PREFIX}/lib/kiln/${name}")
    list(APPEND archive_flags -l:${name})
    continue()
  elseif(IS_ABSOLUTE ${library})
    kiln_get_loader_path(${library} library)
  endif()
  list(APPEND system ${library})
endforeach()
add_library(kiln_graph STATIC ${objects})
set_target_properties(kiln_graph PROPERTIES LINKER_LANGUAGE CXX)
add_dependencies(kiln_graph KilnGraph)
add_dependencies(KilnInstallable kiln_graph)
install(TARGETS kiln_graph ARCHIVE DESTINATION lib)
install(FILES include/kiln/Graph.h DESTINATION include/kiln)

list(APPEND system -Wl,-rpath,${LLVM_LIBRARY_DIR})
string(JOIN " " graph_flags ${archive_flags} ${system})
configure_file(cmake/KilnGraph.cmake.in ${staging}/KilnGraph.cmake @ONLY)
configure_file(cmake/kiln-graph.pc.in ${staging}/kiln-graph.pc @ONLY)
install(FILES ${staging}/KilnGraph.cmake DESTINATION lib/cmake/kiln)
install(FILES ${staging}/kiln-graph.pc DESTINATION lib/pkgconfig)

# The Debian package, which `cpack` makes. kiln loads every shared library that
# the graph API does, so what dpkg-shlibdeps finds covers both.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The kiln project" CACHE STRING
  "The Maintainer field of the Debian package")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "ahead-of-time compiler for tensor graphs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "kiln turns an ONNX or TensorFlow model into an object file and a C header.
This package has the compiler, the runtime that its objects link with, the C++
graph API, and files for CMake and pkg-config.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# It can miss this one, when it finds llvm-22-dev's link to the library first.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libllvm22)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev | libc-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, g++, graphviz, pkgconf")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE
  OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/DebianLayout.cmake)
include(CPack)
