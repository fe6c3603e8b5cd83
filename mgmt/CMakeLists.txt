find_package(cereal REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-pull prometheus-cpp-core)
pkg_check_modules(service REQUIRED IMPORTED_TARGET libcap-ng libsystemd)

sluice_library(estate SOURCES estate.cpp USES sluice_node)
target_link_libraries(sluice_estate PRIVATE cereal::cereal)

sluice_library(mgmt
  SOURCES accounts.cpp capture.cpp crew.cpp daemon.cpp exporter.cpp janitor.cpp privileges.cpp readings.cpp
    rail_set.cpp reception.cpp reception_estate.cpp service.cpp service_takeover.cpp
    socket_file.cpp status.cpp succession.cpp
  USES sluice_estate sluice_hw sluice_topology)
target_link_libraries(sluice_mgmt PRIVATE nlohmann_json::nlohmann_json PkgConfig::prometheus PkgConfig::service)
target_compile_definitions(sluice_mgmt PUBLIC SLUICE_VERSION="${PROJECT_VERSION}")
