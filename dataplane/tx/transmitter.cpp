#include "dataplane/tx/transmitter.hpp"

#include "core/prefetch.hpp"
#include "dataplane/tx/composer.hpp"

namespace sluice::dataplane {
namespace {

// More would keep arriving frames waiting.
constexpr int loans_per_burst = 3;

constexpr std::size_t frames_claimed_ahead = 2;

void count(Rail& rail, std::span<const Fragment> frames) {
  std::uint64_t bytes = 0;
  for (const Fragment& fragment : frames) bytes += fragment.size;
  rail.counters.tx_frames.add(frames.size());
  rail.counters.tx_bytes.add(bytes);
}

void hand_over(Rail& rail, std::span<const Fragment> frames) {
  if (frames.empty()) return;
  count(rail, frames);
  rail.driver->transmit(frames.size());
}

}  // namespace

std::size_t Transmitter::fill_burst(Rail& rail, Instant now) {
  std::size_t lent = 0;
  for (int loans = 0; !rail.ready.empty(); ++loans) {
    if (loans == loans_per_burst) return lent;
    const std::size_t frames = fill_loan(rail, now);
    if (frames == 0) break;
    lent += frames;
  }
  const std::span<Fragment> burst = rail.driver->reserve();
  std::size_t used = 0;
  while (used < burst.size() && !rail.ready.empty()) used += serve_next(rail, burst.subspan(used), now);
  hand_over(rail, burst.first(used));
  return lent + used;
}

std::size_t Transmitter::fill_loan(Rail& rail, Instant now) {
  Connection& connection = state_.connections.at(rail.ready.front());
  Path& path = connection.path;
  hw::Lender* const lender =
      !connection.pushing.empty() && path.window.wide() ? rail.driver->lender() : nullptr;
  const std::span<Fragment> burst = lender == nullptr ? std::span<Fragment>() : lender->borrow();
  if (burst.empty()) return 0;
  const std::uint64_t first = path.next_number;
  const std::size_t used = serve_next(rail, burst, now);
  if (used == 0) return 0;
  count(rail, burst.first(used));
  const Content loan{.kind = Content::Kind::loan, .owner = raw(lender->lend(used)), .offset = first};
  // Marked as repeated, since there is nothing in it to say again.
  const auto entry = state_.sent.emplace(loan, path.next_number - 1, now, std::uint16_t{0}, true);
  path.in_flight.push_back(state_.sent, index_of(entry.id));
  return used;
}

std::size_t Transmitter::serve_next(Rail& rail, std::span<Fragment> room, Instant now) {
  const std::uint32_t index = rail.ready.pop_front(state_.connections);
  Connection& connection = state_.connections.at(index);
  std::size_t used = 0;
  for (; used < room.size(); ++used) {
    if (!connection.pushing.empty() && used + frames_claimed_ahead < room.size()) {
      prefetch_to_write({room[used + frames_claimed_ahead].data, connection.path.frame_limit.bytes()});
    }
    Composer composer(state_, connection, room[used], now);
    if (!composer.compose()) break;
    if (composer.repeats_data()) rail.counters.retransmitted_frames.add();
    // One frame behind, so that the CPU works this out while it is still copying into the newest.
    if (used != 0) add_checksum({room[used - 1].data, room[used - 1].size});
  }
  if (used != 0) add_checksum({room[used - 1].data, room[used - 1].size});
  if (used == room.size()) state_.wake(index);
  recovery_.set_timer(index);
  return used;
}

void Transmitter::transmit(const ControlFrame& frame) {
  Rail& rail = state_.rails[frame.rail];
  const std::span<Fragment> burst = rail.driver->reserve();
  if (burst.empty()) return;
  frame.write_to(burst[0]);
  hand_over(rail, burst.first(1));
}

}  // namespace sluice::dataplane
