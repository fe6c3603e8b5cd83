#include "client/same_host/catalog.hpp"

#include <sys/stat.h>

#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::client::same_host {

static_assert(offsetof(Catalog::Listing, key) == 0 &&
              sizeof(std::uint64_t) + sizeof(Catalog::Listing) <= cache_line);

std::optional<std::uint32_t> Catalog::add(const Listing& listing) const {
  for (std::uint32_t probe = 0; probe < probes; ++probe) {
    const std::uint32_t slot = (home_of(listing.key) + probe) % slots;
    const std::uint64_t version = version_of(slot);
    if (version % 2 != 0) continue;
    store(listing_at(slot), listing);
    ipc::shared_word(line_of(slot)).store(version + 1);
    ipc::shared_word(memory_).store(1, std::memory_order_relaxed);
    return slot;
  }
  return std::nullopt;
}

void Catalog::strike_off(std::uint32_t slot) const {
  ipc::shared_word(line_of(slot)).store((version_of(slot) | 1U) + 1);
}

Mappings::Mapping Mappings::map(const Catalog::Listing& listing, std::uint64_t version,
                                const PeerProcess& owner) {
  try {
    const Fd file = owner.reopen(listing.descriptor, listing.inode);
    struct stat facts {};
    if (!file || fstat(file.get(), &facts) != 0) fail_system("open a peer's memory");
    ipc::Segment segment = ipc::Segment::adopt(file, static_cast<std::size_t>(facts.st_size));
    if (listing.offset > segment.size() || listing.size > segment.size() - listing.offset) {
      fail(Errc::protocol_violation, "a peer's region lies outside its memory");
    }
    return {version,
            {segment.data() + listing.offset, listing.size, listing.base, listing.rights},
            std::move(segment)};
  } catch (const Error& error) {
    static std::atomic_flag said;
    if (!said.test_and_set(std::memory_order_relaxed)) {
      log::info("one-sided operations go through the ring: {}", error.what());
    }
    return {.version = version};
  }
}

void Mappings::sweep(const Catalog& catalog) {
  absl::erase_if(by_slot_,
                 [&](const auto& entry) { return catalog.version_of(entry.first) != entry.second.version; });
}

}  // namespace sluice::client::same_host
