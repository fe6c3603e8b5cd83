cmake_minimum_required(VERSION 3.25)
project(Sluice VERSION 0.1.0 DESCRIPTION "A message data plane for compute clusters" LANGUAGES C CXX)

# A project that takes Sluice in through FetchContent gets only the library and its drivers.
option(SLUICE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SLUICE_TOOLS "Build the daemon, the sluice command and the libfabric provider" ${PROJECT_IS_TOP_LEVEL})
option(SLUICE_WERROR "Treat warnings as errors" OFF)
option(SLUICE_LTO "Optimise the shipped binaries at link time" ON)
option(SLUICE_PRECOMPILE "Precompile common headers" ON)
option(SLUICE_UNITY "Compile the files of some targets together" ON)
set(SLUICE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Precompile.cmake)
include(cmake/Targets.cmake)

# In order of dependence.
set(folders core config hw dataplane gpu rma matching ipc node node/embedded client capi)
if(SLUICE_TOOLS)
  list(APPEND folders mgmt provider tools)
endif()
if(PROJECT_IS_TOP_LEVEL)
  list(APPEND folders examples bench)
endif()
foreach(folder ${folders})
  add_subdirectory(${folder})
endforeach()

add_library(Sluice::sluice ALIAS sluice)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Install.cmake)
  include(cmake/Package.cmake)
endif()

if(SLUICE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
