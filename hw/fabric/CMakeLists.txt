sluice_library(fabric
  SOURCES arguments.cpp directory.cpp rail.cpp sender.cpp side_socket.cpp
  USES sluice_hw absl::flat_hash_map)
