# The loops that are measured.
sluice_library(perf
  SOURCES perf/access.cpp perf/exchange.cpp perf/service.cpp perf/trial.cpp
  USES fmt::fmt)
target_link_libraries(sluice_perf PUBLIC sluice)

add_library(sluice_commands STATIC
  capture.cpp keygen.cpp meter.cpp pcapng.cpp ping.cpp rail_interfaces.cpp run.cpp status.cpp top.cpp
  doctor/doctor.cpp doctor/firewall.cpp doctor/kernel.cpp doctor/key.cpp doctor/network.cpp doctor/program.cpp
  doctor/traffic.cpp
  perf/amounts.cpp perf/client.cpp perf/listener.cpp perf/protocol.cpp perf/result.cpp perf/stream.cpp perf/summary.cpp
  perf/thresholds.cpp)
target_link_libraries(sluice_commands PUBLIC
  sluice_perf sluice_config sluice_daemon_route sluice_dataplane sluice_hw sluice_topology nlohmann_json::nlohmann_json)
target_compile_definitions(sluice_commands PUBLIC SLUICE_VERSION="${PROJECT_VERSION}")
sluice_compile_as(sluice_commands plain)
sluice_unite(sluice_commands)

# The library has the target name `sluice`.
add_executable(sluice_cli main.cpp)
set_target_properties(sluice_cli PROPERTIES OUTPUT_NAME sluice)
target_link_libraries(sluice_cli PRIVATE sluice_commands CLI11::CLI11)
sluice_compile_as(sluice_cli plain)
