#include "client/same_host/shared_copy.hpp"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <thread>

#include "core/time.hpp"

namespace sluice::client::same_host {
namespace {

using ipc::shared_word;

// Offsets in a slot. Only the state orders anything: the other words are written before a change of
// state and read after it, relaxed.
constexpr std::size_t state_at = 0;
constexpr std::size_t sink_at = 8;
constexpr std::size_t size_at = 16;
constexpr std::size_t target_at = 24;
constexpr std::size_t source_at = 32;

// Each side gives the kernel the remote half of its copy from here. The other side can therefore empty
// a copy that was claimed but has not begun, however long its maker is held up.
constexpr std::size_t remote_iovecs_at = ipc::cache_line;

constexpr std::size_t page_size = 4096;
constexpr std::size_t max_units = std::numeric_limits<std::uint16_t>::max();
constexpr std::uint32_t generation_mask = (1U << 28U) - 1;

std::uint64_t get(std::byte* at) { return shared_word(at).load(std::memory_order_relaxed); }
void put(std::byte* at, std::uint64_t value) { shared_word(at).store(value, std::memory_order_relaxed); }

}  // namespace

struct SharedCopy::State {
  std::uint16_t front;  // the units from front to back are unclaimed
  std::uint16_t back;
  std::uint32_t generation : 28;
  std::uint32_t started : 1;
  std::uint32_t stopped : 1;
  std::uint32_t copying : 2;  // a bit for each side

  [[nodiscard]] bool has_claim(Side side) const { return (copying >> raw(side) & 1U) != 0; }
  void toggle_claim(Side side) { copying = (copying ^ 1U << raw(side)) & 3U; }
};

SharedCopy::SharedCopy(std::byte* slot, Side side, std::uint32_t generation, Bytes buffer)
    : slot_(slot),
      buffer_(buffer),
      unit_((buffer.size() / (max_units * page_size) + 1) * page_size),
      generation_(generation & generation_mask),
      side_(side) {}

// Pairs with the other side's change_state, and with the store in `offer`.
SharedCopy::State SharedCopy::load_state() const {
  return std::bit_cast<State>(shared_word(slot_ + state_at).load(std::memory_order_acquire));
}

// Pairs with the other side's load_state and change_state. A failure refreshes `expected`.
bool SharedCopy::change_state(State& expected, const State& desired) const {
  auto word = std::bit_cast<std::uint64_t>(expected);
  const bool changed =
      shared_word(slot_ + state_at)
          .compare_exchange_strong(word, std::bit_cast<std::uint64_t>(desired), std::memory_order_acq_rel);
  expected = std::bit_cast<State>(word);
  return changed;
}

SharedCopy SharedCopy::offer(std::byte* slot, std::uint32_t generation, SinkId sink, MutableBytes buffer) {
  const SharedCopy copy(slot, Side::receiver, generation, buffer);
  put(slot + sink_at, raw(sink));
  put(slot + size_at, buffer.size());
  put(slot + target_at, std::bit_cast<std::uint64_t>(buffer.data()));
  const State state{.back = static_cast<std::uint16_t>(copy.units()),
                    .generation = generation & generation_mask};
  // Pairs with load_state in `start`.
  shared_word(slot + state_at).store(std::bit_cast<std::uint64_t>(state), std::memory_order_release);
  return copy;
}

std::optional<SharedCopy> SharedCopy::start(std::byte* slot, SinkId sink, Bytes bytes) {
  SharedCopy copy(slot, Side::sender, 0, bytes);
  State state = copy.load_state();
  if (state.started != 0 || state.stopped != 0) return std::nullopt;
  if (get(slot + sink_at) != raw(sink) || get(slot + size_at) != bytes.size()) return std::nullopt;
  put(slot + source_at, std::bit_cast<std::uint64_t>(bytes.data()));
  State started = state;
  started.started = 1;
  if (!copy.change_state(state, started)) return std::nullopt;
  copy.generation_ = started.generation;
  return copy;
}

SharedCopy::Progress SharedCopy::progress() const { return progress_in(load_state()); }

SharedCopy::Progress SharedCopy::progress_in(const State& state) const {
  if (state.generation != generation_ || state.front > state.back || state.back > units()) {
    return Progress::replaced;
  }
  if (state.stopped != 0) return Progress::stopped;
  if (state.started == 0) return Progress::waiting;
  if (state.front != state.back) return Progress::claimable;
  return state.copying == 0 ? Progress::complete : Progress::waiting;
}

bool SharedCopy::copy_chunk(PeerProcess& peer, std::size_t most) const {
  const bool sending = side_ == Side::sender;
  State state = load_state();
  if (progress_in(state) != Progress::claimable) return true;

  const auto count =
      static_cast<std::uint16_t>(std::min<std::size_t>((most + unit_ - 1) / unit_, state.back - state.front));
  const std::size_t offset = unit_ * (sending ? state.front : state.back - count);
  const std::size_t size = std::min(unit_ * count, buffer_.size() - offset);
  std::byte* const remote = slot_ + remote_iovecs_at + raw(side_) * sizeof(iovec);
  put(remote + offsetof(iovec, iov_base), get(slot_ + (sending ? target_at : source_at)) + offset);
  put(remote + offsetof(iovec, iov_len), size);

  State claimed = state;
  claimed.toggle_claim(side_);
  if (sending) {
    claimed.front += count;
  } else {
    claimed.back -= count;
  }
  // The other side got in first. The caller comes round again.
  if (!change_state(state, claimed)) return true;

  const iovec local{const_cast<std::byte*>(buffer_.data()) + offset, size};  // NOLINT(*-const-cast)
  const auto* const remote_iovec = reinterpret_cast<const iovec*>(remote);
  const bool copied = sending ? peer.write(local, remote_iovec) : peer.read(local, remote_iovec);
  end_claim(copied ? 0 : count);
  return copied;
}

void SharedCopy::end_claim(std::uint16_t units_returned) const {
  State state = load_state();
  while (state.generation == generation_ && state.has_claim(side_)) {
    State ended = state;
    ended.toggle_claim(side_);
    if (side_ == Side::sender) {
      ended.front -= units_returned;
    } else {
      ended.back += units_returned;
    }
    if (change_state(state, ended)) return;
  }
}

void SharedCopy::stop(const PeerProcess& peer) const {
  for (State state = load_state(); state.generation == generation_ && state.stopped == 0;) {
    if (progress_in(state) == Progress::complete) return;
    State stopped = state;
    stopped.stopped = 1;
    if (change_state(state, stopped)) break;
  }

  const Side other = side_ == Side::sender ? Side::receiver : Side::sender;
  const auto peer_has_claim = [&] {
    const State state = load_state();
    return state.generation == generation_ && state.has_claim(other);
  };
  if (!peer_has_claim()) return;
  // Pairs with the kernel's read as the peer's call begins.
  shared_word(slot_ + remote_iovecs_at + raw(other) * sizeof(iovec) + offsetof(iovec, iov_len))
      .exchange(0, std::memory_order_seq_cst);

  // Only a call that has begun can still copy, and it ends before its thread can be stopped or frozen.
  // A frozen or faulty peer never says so; the limit is far longer than any one call takes.
  constexpr std::chrono::microseconds usual_call{200};
  const Instant began = Clock::now();
  while (peer_has_claim()) {
    const Duration waited = Clock::now() - began;
    if (waited < usual_call) {
      sched_yield();
    } else if (peer.gone() || peer.stopped() || waited > default_timeout) {
      return;
    } else {
      std::this_thread::sleep_for(usual_call);
    }
  }
}

}  // namespace sluice::client::same_host
