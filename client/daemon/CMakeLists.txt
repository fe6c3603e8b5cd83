sluice_library(daemon_route
  SOURCES bulk.cpp call.cpp events.cpp link.cpp  route.cpp
  USES sluice_ipc absl::flat_hash_map)
