pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)

sluice_library(dataplane
  SOURCES connections.cpp engine.cpp handshaker.cpp snapshot.cpp snapshot_restore.cpp
          frag/range_set.cpp frag/reassembly.cpp frag/send_queue.cpp
          wire/congestion.cpp wire/credit.cpp wire/frame.cpp wire/frame_limit.cpp wire/received_frames.cpp
          wire/state.cpp wire/turns.cpp
          rx/delivery.cpp rx/receiver.cpp
          tx/composer.cpp tx/failover.cpp tx/recovery.cpp tx/striping.cpp tx/transmitter.cpp
          rdma/mover.cpp rdma/sources.cpp rdma/targets.cpp
          setup/connector.cpp setup/name_service.cpp setup/pairing.cpp setup/snapshot.cpp
  USES sluice_core absl::btree absl::flat_hash_map absl::flat_hash_set absl::node_hash_map PkgConfig::isal)
