find_package(nlohmann_json REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-pull prometheus-cpp-core)
pkg_check_modules(service REQUIRED IMPORTED_TARGET libcap-ng libsystemd)

sluice_library(mgmt
  SOURCES accounts.cpp capture.cpp crew.cpp daemon.cpp exporter.cpp privileges.cpp readings.cpp
    reception.cpp socket_file.cpp status.cpp
  USES sluice_node sluice_hw sluice_topology)
target_link_libraries(sluice_mgmt PRIVATE nlohmann_json::nlohmann_json PkgConfig::prometheus PkgConfig::service)
target_compile_definitions(sluice_mgmt PUBLIC SLUICE_VERSION="${PROJECT_VERSION}")
