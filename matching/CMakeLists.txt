sluice_library(matching
  SOURCES exchange.cpp inlet.cpp one_sided.cpp peers.cpp posted.cpp receiver.cpp
          sender.cpp state.cpp throttle.cpp unexpected.cpp
  USES sluice_rma absl::flat_hash_map)
