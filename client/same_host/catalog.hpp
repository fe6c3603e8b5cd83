// The regions in allocated memory that an endpoint has exposed, listed where its peers on this host can read
// them. They map those without its help, and so even while it is stopped. Used under the endpoint's lock.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>

#include "client/same_host/peer_process.hpp"
#include "core/route.hpp"
#include "ipc/ring.hpp"
#include "ipc/segment.hpp"

namespace sluice::client::same_host {

// A hash table in shared memory. Only its owner writes to it, and nothing read from it is trusted.
class Catalog {
 public:
  static constexpr std::uint32_t slots = 2048;
  static constexpr std::size_t footprint = (slots + 1) * cache_line;

  struct Listing {
    Key key{};
    std::uint64_t base = 0;
    std::uint64_t size = 0;
    std::uint64_t offset = 0;  // in the file
    std::uint64_t inode = 0;
    std::int32_t descriptor = -1;  // the owner's
    Rights rights = Rights::none;
  };

  struct Found {
    std::uint32_t slot = 0;
    std::uint64_t version = 0;  // odd while listed, and never repeated
  };

  explicit Catalog(std::byte* memory) : memory_(memory) {}

  // For the owner. A region that finds no slot is reached by records. A slot that was struck off is not
  // added to again until no peer's Latch shows it.
  std::optional<std::uint32_t> add(const Listing& listing) const;
  void strike_off(std::uint32_t slot) const;

  [[nodiscard]] std::optional<Found> find(Key key) const {
    // Relaxed: whoever told us the key did so after listing it.
    if (ipc::shared_word(memory_).load(std::memory_order_relaxed) == 0) return std::nullopt;
    for (std::uint32_t probe = 0; probe < probes; ++probe) {
      const std::uint32_t slot = (home_of(key) + probe) % slots;
      const std::uint64_t version = version_of(slot);
      if (version == 0) break;
      if (version % 2 != 0 && ipc::shared_word(listing_at(slot)).load(std::memory_order_relaxed) == raw(key))
        return Found{slot, version};
    }
    return std::nullopt;
  }

  // Pairs with the stores in `add` and `strike_off`.
  [[nodiscard]] std::uint64_t version_of(std::uint32_t slot) const {
    return ipc::shared_word(line_of(slot)).load();
  }
  [[nodiscard]] Listing listing(std::uint32_t slot) const { return load<Listing>(listing_at(slot)); }

 private:
  static constexpr std::uint32_t probes = 16;

  static std::uint32_t home_of(Key key) {
    return static_cast<std::uint32_t>(raw(key) * 0x9e3779b97f4a7c15U >> 40U);
  }
  [[nodiscard]] std::byte* line_of(std::uint32_t slot) const { return memory_ + (slot + 1) * cache_line; }
  [[nodiscard]] std::byte* listing_at(std::uint32_t slot) const {
    return line_of(slot) + sizeof(std::uint64_t);
  }

  std::byte* memory_;  // its first line says whether anything was ever listed
};

// One peer's regions, as this process has mapped them.
class Mappings {
 public:
  // Null if it cannot be mapped, and then for as long as it is listed. The caller is inside it.
  const Exposure* get(const Catalog& catalog, Catalog::Found found, const PeerProcess& owner) {
    Mapping& mapping = by_slot_[found.slot];
    if (mapping.version != found.version) [[unlikely]] {
      mapping = map(catalog.listing(found.slot), found.version, owner);
    }
    return mapping.segment ? &mapping.region : nullptr;
  }

  // Unmaps what has been struck off, whose memory would otherwise never be freed.
  void sweep(const Catalog& catalog);

 private:
  struct Mapping {
    std::uint64_t version = 0;
    Exposure region;
    ipc::Segment segment;
  };

  static Mapping map(const Catalog::Listing& listing, std::uint64_t version, const PeerProcess& owner);

  absl::flat_hash_map<std::uint32_t, Mapping> by_slot_;
};

}  // namespace sluice::client::same_host
