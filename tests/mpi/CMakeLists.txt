if(NOT TARGET sluice-fi OR NOT TARGET sluice_cli)
  return()
endif()
sluice_test(run SOURCES run_test.cpp USES sluice_test_support)
add_dependencies(run_test sluice-fi sluice_cli)

# A sanitizer's runtime must be in a program from its start, and MPI programs are not built here.
if(NOT SLUICE_SANITIZE AND TARGET sluiced)
  sluice_test(mpi SOURCES mpi_test.cpp USES sluice_test_support LABEL system)
  add_dependencies(mpi_test sluice-fi sluice_cli sluiced)
endif()
