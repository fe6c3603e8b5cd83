sluice_library(matching
  SOURCES exchange.cpp inlet.cpp peers.cpp posted.cpp receiver.cpp sender.cpp state.cpp throttle.cpp unexpected.cpp
  USES sluice_core absl::flat_hash_map)
