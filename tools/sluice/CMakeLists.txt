sluice_library(perf
  SOURCES perf/client.cpp perf/exchange.cpp perf/listener.cpp perf/protocol.cpp perf/result.cpp
  USES fmt::fmt nlohmann_json::nlohmann_json)
target_link_libraries(sluice_perf PUBLIC sluice)

# The library has the target name `sluice`.
add_executable(sluice_cli main.cpp run.cpp status.cpp)
set_target_properties(sluice_cli PROPERTIES OUTPUT_NAME sluice)
target_link_libraries(sluice_cli PRIVATE sluice_perf sluice_daemon_route sluice_core CLI11::CLI11)
target_compile_definitions(sluice_cli PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(sluice_cli PRIVATE -Og)
