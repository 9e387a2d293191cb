# One folder is one library, made of all the sources in it.

add_custom_target(KilnGenerated)

function(kiln_glob_sources result)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# kiln_add_library(NAME DEPENDENCY...)
function(kiln_add_library name)
  kiln_glob_sources(sources)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC KilnOptions ${ARGN})
  add_dependencies(${name} KilnGenerated)
endfunction()

# kiln_add_executable(NAME DEPENDENCY...)
function(kiln_add_executable name)
  kiln_glob_sources(sources)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE KilnOptions ${ARGN})
  add_dependencies(${name} KilnGenerated)
endfunction()

# kiln_tablegen(INPUT.td OUTPUT FLAG...) writes OUTPUT to the folder of the
# build tree that mirrors INPUT's.
function(kiln_tablegen input output)
  cmake_path(ABSOLUTE_PATH input NORMALIZE)
  cmake_path(GET input PARENT_PATH source_folder)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${source_folder})
  set(path ${PROJECT_BINARY_DIR}/${folder}/${output})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT ${path}
    COMMAND mlir-tblgen ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}/dialects
      ${input} --write-if-changed -o ${path} -d ${path}.d
    DEPENDS ${input} DEPFILE ${path}.d
    COMMENT "Generating ${folder}/${output}")
  string(MAKE_C_IDENTIFIER "generate/${folder}/${output}" target)
  add_custom_target(${target} DEPENDS ${path})
  add_dependencies(KilnGenerated ${target})
endfunction()

# kiln_add_protobuf(NAME STEM) makes the reader for STEM.proto a library of its
# own, out of reach of our warnings. All use the full runtime, which text formats
# need, since a program cannot hold the lite one beside it.
function(kiln_add_protobuf name stem)
  find_package(Protobuf REQUIRED)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${stem}.pb)
  add_custom_command(OUTPUT ${generated}.cc ${generated}.h
    COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
      -I${CMAKE_CURRENT_SOURCE_DIR} ${stem}.proto
    DEPENDS ${stem}.proto
    COMMENT "Generating the reader for ${stem}.proto")
  add_custom_target(${name}Generated DEPENDS ${generated}.h)
  add_dependencies(KilnGenerated ${name}Generated)
  add_library(${name} STATIC ${generated}.cc)
  add_dependencies(${name} ${name}Generated)
  target_include_directories(${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
endfunction()

# kiln_list_libraries(TARGET RESULT) lists TARGET and all that it links with:
# targets, paths and linker flags.
function(kiln_list_libraries target result)
  set(libraries "")
  set(seen "")
  set(pending ${target})
  while(pending)
    list(POP_FRONT pending library)
    string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" library ${library})
    if(library IN_LIST seen)
      continue()
    endif()
    list(APPEND seen ${library})
    if(NOT TARGET ${library})
      string(REGEX REPLACE "^([^-/].*)" "-l\\1" library ${library})
      list(APPEND libraries ${library})
      continue()
    endif()
    get_target_property(type ${library} TYPE)
    if(NOT type STREQUAL INTERFACE_LIBRARY)
      list(APPEND libraries ${library})
    endif()
    get_property(needed TARGET ${library} PROPERTY INTERFACE_LINK_LIBRARIES)
    list(APPEND pending ${needed})
  endwhile()
  set(${result} ${libraries} PARENT_SCOPE)
endfunction()

# kiln_write_link_flags(TARGET PATH) writes a response file that lets a compiler
# build a program with the library TARGET, outside CMake.
function(kiln_write_link_flags target path)
  set(flags -I${PROJECT_SOURCE_DIR}/include -Wl,--start-group)
  kiln_list_libraries(${target} libraries)
  foreach(library ${libraries})
    if(TARGET ${library})
      set(library $<TARGET_LINKER_FILE:${library}>)
    endif()
    list(APPEND flags ${library})
  endforeach()
  list(APPEND flags -Wl,--end-group -Wl,-rpath,${LLVM_LIBRARY_DIR} -pthread)
  list(JOIN flags "\"\n\"" text)
  file(GENERATE OUTPUT ${path} CONTENT "\"${text}\"\n")
endfunction()
