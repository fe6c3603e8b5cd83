# bench/compare builds these itself. They are here so that the tests' build keeps them free of warnings.
pkg_check_modules(ompi QUIET IMPORTED_TARGET ompi-c)
if(SLUICE_TESTS AND ompi_FOUND)
  add_library(bench_programs OBJECT bare_link.c rows/main.c rows/messages.c rows/one_sided.c steady_job.c)
  target_link_libraries(bench_programs PRIVATE PkgConfig::ompi)
  target_compile_options(bench_programs PRIVATE -Wno-conversion -Wno-float-conversion)
endif()

add_executable(bench_engine engine.cpp)
target_link_libraries(bench_engine PRIVATE sluice_embedded)
sluice_optimise(bench_engine)
set_target_properties(bench_engine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(bench_cipher cipher.cpp)
target_link_libraries(bench_cipher PRIVATE sluice_dataplane)
sluice_compile_as(bench_cipher product)
set_target_properties(bench_cipher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
