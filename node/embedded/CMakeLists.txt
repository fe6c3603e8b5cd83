sluice_library(embedded
  SOURCES embedded_route.cpp lookup_port.cpp
  USES sluice_dataplane sluice_hw sluice_ipc)
