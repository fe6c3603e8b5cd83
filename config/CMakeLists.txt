find_package(tomlplusplus REQUIRED)

sluice_library(config SOURCES file.cpp site.cpp USES sluice_core tomlplusplus::tomlplusplus)
