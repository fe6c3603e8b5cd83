sluice_library(node
  SOURCES crossbar.cpp junction.cpp poller.cpp port_channels.cpp port_image.cpp port_memory.cpp port_transfers.cpp ring_port.cpp roster.cpp
  USES sluice_dataplane sluice_ipc sluice_rma absl::flat_hash_map absl::node_hash_map)
