#include "client/same_host/visits.hpp"

#include <sys/stat.h>

#include <thread>

namespace sluice::client::same_host {
namespace {

// A visit lasts microseconds, unless the visitor has lost its core or been stopped.
void wait_out(const Link& link, std::optional<std::uint32_t> slot) {
  constexpr int yields_before_napping = 100;
  for (int turn = 0; link.peer_latch.occupied(slot) && !link.process.gone(); ++turn) {
    turn < yields_before_napping ? std::this_thread::yield()
                                 : std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

void Visits::offer(Key key, const Exposure& region, const Backing& backing) {
  struct stat facts {};
  if (backing.descriptor < 0 || fstat(backing.descriptor, &facts) != 0) return;
  const std::optional<std::uint32_t> slot = own_.add(
      {key, region.base, region.size, backing.offset, facts.st_ino, backing.descriptor, region.rights});
  if (slot) slot_of_[key] = *slot;
}

void Visits::withdraw(Key key) {
  const auto entry = slot_of_.extract(key);
  if (entry.empty()) return;
  own_.strike_off(entry.mapped());
  links_.for_each([&](ChannelId, const Link& link) {
    if (link.live()) wait_out(link, entry.mapped());
  });
}

void Visits::shut_out(const Link& link) {
  if (!link.live()) return;
  link.peer_latch.bar();
  wait_out(link, std::nullopt);
}

}  // namespace sluice::client::same_host
