# Puts the package's files where, and as, Debian expects them.

set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
execute_process(COMMAND gzip -9n ${share}/man/man1/kiln.1
  COMMAND_ERROR_IS_FATAL ANY)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)

# The package depends on no MPI. These are built from share/kiln/runtime instead.
set(lib ${CPACK_TEMPORARY_DIRECTORY}/usr/lib)
file(REMOVE ${lib}/libkiln_mpi.a ${lib}/libkiln_mpi_plugin.so
  ${lib}/pkgconfig/kiln-mpi.pc)
