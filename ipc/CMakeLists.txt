sluice_library(ipc
  SOURCES outbox.cpp ring.cpp segment.cpp unix_socket.cpp watcher.cpp
  USES sluice_core)
