sluice_library(same_host
  SOURCES bulk.cpp burst.cpp door.cpp format.cpp link.cpp peer_process.cpp same_host_route.cpp
          shared_copy.cpp switchboard.cpp
  USES sluice_ipc)
