sluice_library(crossbar SOURCES crossbar.cpp junction.cpp USES sluice_core)

sluice_library(node
  SOURCES attempts.cpp poller.cpp port_channels.cpp port_image.cpp port_memory.cpp port_transfers.cpp
    ring_port.cpp roster.cpp
  USES sluice_crossbar sluice_dataplane sluice_ipc sluice_rma absl::btree absl::flat_hash_map absl::node_hash_map)
