pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)

sluice_library(dataplane
  SOURCES connections.cpp engine.cpp handshaker.cpp
          frag/range_set.cpp frag/reassembly.cpp frag/send_queue.cpp
          wire/credit.cpp wire/frame.cpp wire/received_frames.cpp wire/state.cpp
          rx/delivery.cpp rx/receiver.cpp
          tx/composer.cpp tx/recovery.cpp tx/transmitter.cpp
          setup/connector.cpp setup/name_service.cpp
  USES sluice_core absl::btree absl::flat_hash_map PkgConfig::isal)
