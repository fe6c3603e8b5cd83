add_subdirectory(daemon)
add_subdirectory(same_host)

sluice_library(client
  SOURCES assist.cpp biased_lock.cpp routes.cpp self_route.cpp session.cpp settings.cpp
  USES sluice_config sluice_gpu sluice_matching sluice_embedded sluice_daemon_route sluice_same_host absl::strings)

add_library(sluice SHARED buffer.cpp endpoint.cpp endpoint_access.cpp)
target_include_directories(sluice PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(sluice PUBLIC cxx_std_20)
set_target_properties(sluice PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# Whole, because core holds parts of the public API that nothing in the library calls.
target_link_libraries(sluice PRIVATE sluice_client)
target_sources(sluice PRIVATE $<TARGET_OBJECTS:sluice_core> $<TARGET_OBJECTS:sluice_window>)
# Not unloaded, because an endpoint that is never closed leaves the assist thread running.
target_link_options(sluice PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic LINKER:-z,nodelete)
target_link_options(sluice PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(sluice PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
sluice_optimise(sluice)
