#include "dataplane/tx/transmitter.hpp"

#include "dataplane/crypto/frame_cipher.hpp"
#include "dataplane/tx/composer.hpp"
#include "dataplane/tx/failover.hpp"
#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane {
namespace {

// More would keep arriving frames waiting.
constexpr int loans_per_burst = 3;

// What a path may send ahead of the backlog. With more, it joins that.
constexpr std::size_t prompt_frames = 4;

// Fewer bytes of records than this are no run.
constexpr std::uint64_t least_run = 6 << 10;

bool has_run(const State& state, const Path& path) {
  const Connection& connection = state.connections.at(path.connection);
  if (!connection.pushing.empty()) return true;
  if (connection.sending.empty() || &state.paths.at(connection.lead) != &path) return false;
  const Activity& next = turns::next_records(state, connection);
  const Channel& channel = state.channels.at(next.channel);
  return std::min(next.queue.end(), channel.outbound.limit()) >= channel.sent + least_run;
}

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
  std::size_t frames = rail.prompt.empty() ? 0 : serve_prompt(rail, now);
  for (int loans = 0; !rail.backlog.empty() && loans < loans_per_burst; ++loans) {
    const turns::RailTurn turn(state_, rail);
    const std::size_t lent = fill_loan(rail, now);
    if (lent == 0) return frames + serve_backlog(rail, now);
    frames += lent;
  }
  return frames;
}

std::span<Fragment> Transmitter::reserve(Rail& rail, Instant now) {
  const std::span<Fragment> burst = rail.driver->reserve();
  if (burst.empty()) [[unlikely]] {
    failover::backed_up(state_, rail, now);
  } else {
    rail.backed_up_since = never;
  }
  return burst;
}

std::size_t Transmitter::serve_prompt(Rail& rail, Instant now) {
  const std::span<Fragment> burst = reserve(rail, now);
  std::size_t used = 0;
  while (used < burst.size() && !rail.prompt.empty()) {
    const std::uint32_t index = rail.prompt.pop_front(state_.paths);
    // With one port it is next anyway, and a run of frames is cheaper in one piece.
    if (index == rail.backlog.front() && state_.ports.size() <= 1) continue;
    const bool alone = rail.idle();
    if (alone && has_run(state_, state_.paths.at(index))) {
      state_.defer(index);  // where it can have a loan
      break;
    }
    used += serve(
        index, burst.subspan(used, std::min(burst.size() - used, alone ? burst.size() : prompt_frames)), now);
  }
  hand_over(rail, burst.first(used));
  return used;
}

std::size_t Transmitter::serve_backlog(Rail& rail, Instant now) {
  if (rail.backlog.empty()) return 0;
  const std::span<Fragment> burst = reserve(rail, now);
  if (burst.empty()) return 0;
  std::size_t used = serve(rail.backlog.pop_front(state_.paths), burst, now);
  while (used < burst.size() && !rail.backlog.empty()) {
    const turns::RailTurn turn(state_, rail, 1);  // the first path's is the caller's
    used += serve(rail.backlog.pop_front(state_.paths), burst.subspan(used), now);
  }
  hand_over(rail, burst.first(used));
  return used;
}

std::size_t Transmitter::fill_loan(Rail& rail, Instant now) {
  Path& path = state_.paths.at(rail.backlog.front());
  const bool suits = has_run(state_, path) && path.up() && path.window.suits_loans();
  hw::Lender* const lender = suits ? rail.driver->lender() : nullptr;
  const std::span<Fragment> burst = lender == nullptr ? std::span<Fragment>() : lender->borrow();
  if (burst.empty()) return 0;
  rail.backed_up_since = never;
  const std::uint64_t first = path.next_number;
  const std::size_t used = serve(rail.backlog.pop_front(state_.paths), burst, now);
  if (used == 0) return 0;
  count(rail, burst.first(used));
  const Content loan{.kind = Content::Kind::loan, .owner = raw(lender->lend(used)), .offset = first};
  path.in_flight.push_back(state_.sent, index_of(state_.sent.emplace(loan, path.next_number - 1, now).id));
  return used;
}

std::size_t Transmitter::serve(std::uint32_t index, std::span<Fragment> room, Instant now) {
  FrameCipher* const cipher = state_.rails[state_.paths.at(index).rail].cipher;
  const std::size_t used =
      cipher == nullptr ? fill_plain(index, room, now) : fill_sealed(*cipher, index, room, now);
  if (used == room.size()) state_.defer(index);
  recovery_.set_timer(index);
  return used;
}

std::size_t Transmitter::fill_plain(std::uint32_t index, std::span<Fragment> room, Instant now) {
  const Path& path = state_.paths.at(index);
  const bool run = has_run(state_, path);
  Composer composer(state_, index, now);
  Burst burst(room);
  while (!burst.room().empty()) {
    if (run) claim_ahead(burst.room(), path.frame_limit.bytes());
    if (!composer.compose(burst.room().front())) break;
    burst.filled();
    if (run) composer.compose_run(burst);
  }
  return burst.finish();
}

std::size_t Transmitter::fill_sealed(FrameCipher& cipher, std::uint32_t index, std::span<Fragment> room,
                                     Instant now) {
  const Path& path = state_.paths.at(index);
  const bool run = has_run(state_, path);
  Composer composer(state_, index, now);
  std::size_t used = 0;
  for (Fragment draft = cipher.draft(); used < room.size() && composer.compose(draft); ++used) {
    if (run) claim_ahead(room.subspan(used), path.frame_limit.bytes());
    cipher.seal(index, draft, room[used]);
  }
  return used;
}

void Transmitter::transmit(const ControlFrame& frame) {
  Rail& rail = state_.rails[frame.rail];
  const std::span<Fragment> burst = rail.driver->reserve();
  if (burst.empty()) return;
  frame.write_to(burst[0]);
  hand_over(rail, burst.first(1));
}

void Transmitter::transmit(std::uint32_t path, const chunk::Pair& signal, Instant now) {
  Rail& rail = state_.rails[state_.paths.at(path).rail];
  const std::span<Fragment> burst = rail.driver->reserve();
  if (burst.empty()) return;
  Composer(state_, path, now).compose(burst[0], signal);
  add_checksum({burst[0].data, burst[0].size});
  hand_over(rail, burst.first(1));
}

}  // namespace sluice::dataplane
