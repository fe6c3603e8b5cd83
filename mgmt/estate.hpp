// What a daemon leaves to its successor, and how that is written down.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "node/port_image.hpp"

namespace sluice::mgmt {

// Both daemons must have the same. Raise it with any change to the structs here, or to those that they hold.
inline constexpr std::uint64_t estate_version = 2;

// What the successor needs before the pause, to get ready or to refuse.
struct Terms {
  std::uint8_t wire_version = 0;
  std::vector<std::string> rails;
  std::vector<bool> inherited;  // by rail: its sockets are passed, and it is never closed
  std::int32_t numa_node = -1;  // of the first
  std::uint16_t port = 0;
  std::uint64_t engines = 0;
  std::string key_file;                   // that it follows, if any
  std::uint32_t key_generation = 0;       // zero without a key
  std::vector<std::string> fingerprints;  // of the previous key, the current and the next
  std::uint64_t descriptors = 0;          // about how many will come with the estate

  [[nodiscard]] bool all_inherited() const { return std::ranges::count(inherited, false) == 0; }
  void serialize(auto& archive) {
    archive(wire_version, rails, inherited, numa_node, port, engines, key_file, key_generation, fingerprints,
            descriptors);
  }
};

// Its descriptors travel beside it: the socket, and if it is attached the doorbell, the segment and each
// region.
struct CallerImage {
  struct Region {
    ipc::RegionId id{};
    std::uint64_t size = 0;

    void serialize(auto& archive) { archive(id, size); }
  };

  node::ClientId id{};
  std::int32_t pid = 0;
  std::uint32_t uid = 0;
  Instant since{};
  std::string status;
  bool attached = false;
  EngineIndex core = 0;
  std::vector<Region> regions;
  std::uint64_t regions_made = 0;
  std::uint64_t tx_bytes = 0;
  std::uint64_t rx_bytes = 0;

  void serialize(auto& archive) {
    archive(id, pid, uid, since, status, attached, core, regions, regions_made, tx_bytes, rx_bytes);
  }
};

struct CoreImage {
  Incarnation incarnation{};
  node::PollerImage poller;
  dataplane::HandshakerImage handshaker;

  void serialize(auto& archive) { archive(incarnation, poller, handshaker); }
};

struct Estate {
  Instant paused{};
  Generations caller_slots;
  std::vector<CallerImage> callers;
  std::vector<CoreImage> cores;

  void serialize(auto& archive) { archive(paused, caller_slots, callers, cores); }
};

// For Terms and Estate. Decoding throws Error, whatever the bytes are.
template <class Document>
std::string encode(const Document& document);
template <class Document>
Document decode(Bytes bytes);

}  // namespace sluice::mgmt
