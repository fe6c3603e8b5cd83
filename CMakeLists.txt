cmake_minimum_required(VERSION 3.25)
project(Sluice VERSION 0.1.0 LANGUAGES C CXX)

option(SLUICE_TESTS "Build the tests" ON)
option(SLUICE_WERROR "Treat warnings as errors" OFF)
option(SLUICE_LTO "Optimise the shipped binaries at link time" ON)
option(SLUICE_PRECOMPILE "Precompile common headers" ON)
set(SLUICE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Precompile.cmake)
include(cmake/Targets.cmake)

# In order of dependence.
foreach(folder core config hw dataplane matching rma ipc node node/embedded client mgmt provider tools examples bench)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(SLUICE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
