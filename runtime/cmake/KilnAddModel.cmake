# kiln_add_model(NAME MODEL file [WEIGHTS file] [CPU name] [OPTIONS flag...]
#                [DEPENDS file...])
#
# Makes the static library NAME from a model. What links it can include NAME.h,
# and gets the runtime. Relative paths, in OPTIONS too, start at the current
# source folder. CPU defaults to the variable KILN_CPU. The target's property
# KILN_WEIGHTS_FILE is where the weights are if the object does not hold them.
function(kiln_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;WEIGHTS;CPU"
    "OPTIONS;DEPENDS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kiln_add_model(${name}): unexpected arguments "
      "'${arg_UNPARSED_ARGUMENTS}'; flags for the compiler go after OPTIONS.")
  endif()
  if(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "kiln_add_model(${name}) needs MODEL and a file.")
  endif()
  if(NOT TARGET kiln::compiler)
    message(FATAL_ERROR "kiln_add_model(${name}) needs the compiler, but only "
      "the runtime was found. Put kiln on the PATH, or set KILN_COMPILER.")
  endif()

  # The compiler lists every file that it reads. Naming these here as well lets
  # another rule of the build make them.
  cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE)
  set(inputs "${arg_MODEL}" ${arg_DEPENDS})
  set(flags ${arg_OPTIONS})
  if(DEFINED arg_WEIGHTS)
    cmake_path(ABSOLUTE_PATH arg_WEIGHTS NORMALIZE)
    list(APPEND inputs "${arg_WEIGHTS}")
    list(APPEND flags --weights "${arg_WEIGHTS}")
  endif()

  if(DEFINED arg_CPU)
    list(APPEND flags --cpu "${arg_CPU}")
  endif()
  set(names_cpu "(^|;)--cpu[;=]")
  if(KILN_CPU AND NOT flags MATCHES "${names_cpu}")
    list(APPEND flags --cpu "${KILN_CPU}")
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT flags MATCHES "(^|;)--triple[;=]")
    set(system linux-gnu)
    if(ANDROID)
      set(system linux-android) # Code there must leave a register alone.
    endif()
    # The compiler's own default may be the CPU of the machine that builds.
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
      list(APPEND flags --triple aarch64-${system})
      set(baseline generic)
    elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
      list(APPEND flags --triple x86_64-${system})
      set(baseline x86-64-v2)
    else()
      message(FATAL_ERROR "kiln_add_model(${name}): kiln compiles for x86_64 "
        "and aarch64, but CMAKE_SYSTEM_PROCESSOR is "
        "'${CMAKE_SYSTEM_PROCESSOR}'.")
    endif()
    if(NOT flags MATCHES "${names_cpu}")
      list(APPEND flags --cpu ${baseline})
    endif()
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.kiln")
  set(stem "${folder}/${name}")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT "${stem}.o" "${stem}.h"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND kiln::compiler compile "${arg_MODEL}" -o "${stem}.o"
      --depfile "${stem}.d" ${flags}
    DEPENDS ${inputs} "$<TARGET_FILE:kiln::compiler>"
    DEPFILE "${stem}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${name}"
    COMMAND_EXPAND_LISTS VERBATIM)

  add_library(${name} STATIC "${stem}.o" "${stem}.h")
  set_target_properties(${name} PROPERTIES KILN_WEIGHTS_FILE "${stem}.o.weights"
    ADDITIONAL_CLEAN_FILES "${stem}.o.weights")
  if(CMAKE_C_COMPILER_LOADED)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  else()
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${name} INTERFACE kiln::runtime)
endfunction()
