pkg_check_modules(libfabric IMPORTED_TARGET libfabric>=1.17)
if(NOT libfabric_FOUND)
  message(NOTICE "libfabric was not found, so there will be no provider")
  return()
endif()

add_library(sluice-fi MODULE
  access.cpp address_vector.cpp atomics.cpp bell.cpp completion_queue.cpp counter.cpp domain.cpp endpoint.cpp
  event_queue.cpp exposures.cpp fabric.cpp info.cpp memory_region.cpp multi_receive.cpp operations.cpp poll_set.cpp
  provider.cpp rma.cpp transfers.cpp waitable.cpp)
target_include_directories(sluice-fi PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(sluice-fi PRIVATE sluice PkgConfig::libfabric)
target_compile_options(sluice-fi PRIVATE -fno-plt)
# libfabric unloads its providers at exit, when an endpoint that was left open may still have its thread.
target_link_options(sluice-fi PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(sluice-fi PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
sluice_optimise(sluice-fi)
target_compile_definitions(sluice-fi PRIVATE SLUICE_VERSION_MAJOR=${PROJECT_VERSION_MAJOR}
                           SLUICE_VERSION_MINOR=${PROJECT_VERSION_MINOR})
