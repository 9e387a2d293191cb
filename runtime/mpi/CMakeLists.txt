# The library behind kiln/mpi.h, and the plugin that `kiln train --distributed`
# opens. Nothing else links MPI, and neither of these links the runtime.

add_library(kiln_mpi STATIC attach.c failure.c member.c transfer.c)
add_library(kiln::mpi ALIAS kiln_mpi)
target_include_directories(kiln_mpi PUBLIC ../include)
target_link_libraries(kiln_mpi PUBLIC MPI::MPI_C)

add_library(kiln_mpi_plugin MODULE plugin.c)
target_link_libraries(kiln_mpi_plugin PRIVATE kiln_mpi)
set_target_properties(kiln_mpi_plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_ARCHIVE_OUTPUT_DIRECTORY}"
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

foreach(target kiln_mpi kiln_mpi_plugin)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 11
    C_EXTENSIONS OFF
    C_VISIBILITY_PRESET hidden
    POSITION_INDEPENDENT_CODE ON)
  # Below -O3, gcc does not vectorise the sums.
  target_compile_options(${target} PRIVATE ${KILN_WARNINGS}
    -Wshadow -Wmissing-prototypes $<$<NOT:$<CONFIG:Debug>>:-O3>)
endforeach()

configure_file(../cmake/kiln-mpi.pc.in kiln-mpi.pc @ONLY)
install(TARGETS kiln_mpi kiln_mpi_plugin
  ARCHIVE DESTINATION lib LIBRARY DESTINATION lib)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kiln-mpi.pc DESTINATION lib/pkgconfig)
