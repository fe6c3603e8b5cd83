# sluice_guest_test(NAME SOURCES ... USES ...): the GoogleTest program NAME_test, which runs in the guest of
# scripts/guest and not on this machine. All of them share one boot, which is the ctest named Guest.
include_guard(GLOBAL)
add_custom_target(guest_tests)

function(sluice_guest_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} GTest::gmock GTest::gtest_main)
  sluice_compile_as(${name}_test test)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(SLUICE_SANITIZE)
    set_target_properties(${name}_test PROPERTIES EXCLUDE_FROM_ALL ON)  # emulating them too would take too long
  endif()
  add_dependencies(guest_tests ${name}_test)
  set_property(TARGET guest_tests APPEND PROPERTY PROGRAMS ${PROJECT_BINARY_DIR}/tests/bin/${name}_test)
endfunction()
