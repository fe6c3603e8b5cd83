# sluice_library(NAME SOURCES ... USES ...): the static library sluice_NAME, for one folder.
function(sluice_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(sluice_${name} STATIC ${ARG_SOURCES})
  target_include_directories(sluice_${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(sluice_${name} PUBLIC ${ARG_USES})
  sluice_compile_as(sluice_${name} product)
  if(SLUICE_LTO)
    # Fat objects, so that tests link quickly without it.
    target_compile_options(sluice_${name} PRIVATE -flto -ffat-lto-objects)
  endif()
endfunction()

# sluice_optimise(TARGET): inline across folders when linking a binary that carries the data path.
function(sluice_optimise target)
  sluice_compile_as(${target} product)
  if(SLUICE_LTO)
    target_compile_options(${target} PRIVATE -flto)
    target_link_options(${target} PRIVATE -flto -flto=auto)  # only the plain flag cancels -fno-lto
  endif()
endfunction()
add_link_options(-fno-lto)

# sluice_unite(TARGET): compile its files as one, for those that each instantiate the same large templates.
# The names in their anonymous namespaces must then differ.
function(sluice_unite target)
  # A compiler cache does better without.
  if(SLUICE_UNITY AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endfunction()

# sluice_test(NAME SOURCES ... USES ... [LABEL quick|system]): the GoogleTest program NAME_test.
# Quick tests need no privileges and take under a minute together; system tests are the rest.
function(sluice_test name)
  cmake_parse_arguments(ARG "" "LABEL" "SOURCES;USES" ${ARGN})
  if(NOT ARG_LABEL)
    set(ARG_LABEL quick)
  endif()
  add_executable(${name}_test ${ARG_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} GTest::gmock GTest::gtest_main)
  sluice_compile_as(${name}_test test)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES LABELS ${ARG_LABEL} TIMEOUT 180)
endfunction()
