# Fixtures that several suites share. They do not need libsluice.
add_library(sluice_test_support STATIC daemon.cpp files.cpp network.cpp process.cpp)
target_link_libraries(sluice_test_support PUBLIC sluice_core GTest::gtest)
sluice_compile_as(sluice_test_support test)
set_source_files_properties(files.cpp PROPERTIES COMPILE_DEFINITIONS
  "SLUICE_BUILD_DIR=\"${PROJECT_BINARY_DIR}\";SLUICE_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
