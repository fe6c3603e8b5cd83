sluice_library(ipc
  SOURCES allocations.cpp  outbox.cpp ring.cpp segment.cpp unix_socket.cpp watcher.cpp
  USES sluice_core)
