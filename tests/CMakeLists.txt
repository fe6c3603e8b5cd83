find_package(GTest REQUIRED)
include(GoogleTest)

sluice_kind(test)
target_link_libraries(sluice_test_code INTERFACE GTest::gmock)
# Tests spend their time in the libraries, and compile in half the time like this.
target_compile_options(sluice_test_code INTERFACE -Og)

add_subdirectory(support)
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM suites REPLACE /CMakeLists.txt "")
list(REMOVE_ITEM suites support)
foreach(suite ${suites})
  add_subdirectory(${suite})
endforeach()
