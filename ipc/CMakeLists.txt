sluice_library(ipc
  SOURCES ring.cpp segment.cpp unix_socket.cpp
  USES sluice_core)
