pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
find_library(SLUICE_IPSEC_MB IPSec_MB REQUIRED)

sluice_library(dataplane
  SOURCES connections.cpp engine.cpp handshaker.cpp snapshot.cpp snapshot_restore.cpp
          crypto/control_cipher.cpp crypto/frame_cipher.cpp crypto/gcm.cpp crypto/key_file.cpp
          crypto/key_watch.cpp
          frag/range_set.cpp frag/reassembly.cpp frag/send_queue.cpp
          wire/congestion.cpp wire/credit.cpp wire/frame.cpp wire/frame_limit.cpp wire/received_frames.cpp wire/rivalry.cpp
          wire/state.cpp wire/turns.cpp
          rx/delivery.cpp rx/receiver.cpp
          tx/composer.cpp tx/composer_runs.cpp tx/failover.cpp tx/recovery.cpp tx/striping.cpp tx/transmitter.cpp
          rdma/devices.cpp rdma/mover.cpp rdma/pins.cpp rdma/sources.cpp rdma/targets.cpp
          setup/connector.cpp setup/gate.cpp setup/name_service.cpp setup/pairing.cpp setup/snapshot.cpp
  USES sluice_core absl::btree absl::flat_hash_map absl::flat_hash_set absl::node_hash_map PkgConfig::isal
       ${SLUICE_IPSEC_MB})
