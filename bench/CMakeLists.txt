# bench/compare builds these itself. They are here so that the tests' build keeps them free of warnings.
pkg_check_modules(ompi QUIET IMPORTED_TARGET ompi-c)
if(SLUICE_TESTS AND ompi_FOUND)
  add_library(bench_programs OBJECT bare_link.c mpi_rows.c)
  target_link_libraries(bench_programs PRIVATE PkgConfig::ompi)
  target_compile_options(bench_programs PRIVATE -Wno-conversion -Wno-float-conversion)
endif()
