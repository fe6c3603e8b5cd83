#include "hw/fabric/sender.hpp"

namespace sluice::hw::fabric {
namespace {

// How long a peer that takes nothing may keep frames waiting while slots are short.
constexpr Duration patience_when_short = std::chrono::milliseconds{20};

}  // namespace

Sender::Sender(Link& link, Directory& directory, SideSocket& socket, NetAddress address,
               RailCounters& counters)
    : link_(link), directory_(directory), socket_(socket), address_(address), counters_(counters) {
  waiting_.reserve(send_slots);
  for (Slot slot = send_slots; slot != 0; --slot) free_.push_back(slot - 1);
  for (std::size_t index = 0; index < burst; ++index) take_slot(index);
}

void Sender::take_slot(std::size_t index) {
  slots_[index] = free_.back();
  free_.pop_back();
  frames_[index].data = link_.pool().outgoing(slots_[index]) + sizeof(Envelope);
}

void Sender::transmit(std::size_t count, Instant now) {
  for (std::size_t index = 0; index < count; ++index) {
    const Fragment& frame = frames_[index];
    const Peer* const peer = directory_.route(frame.remote, frame.size, now);
    if (peer == nullptr) [[unlikely]] {
      socket_.send(frame.remote, {frame.data, frame.size}, now);
      continue;
    }
    store(frame.data - sizeof(Envelope), Envelope{.source_ip = address_.ip,
                                                  .source_port = address_.port,
                                                  .size = static_cast<std::uint16_t>(frame.size),
                                                  .from = directory_.token(),
                                                  .to = peer->token});
    Remote& remote = *peer->remote;
    if (remote.in_flight + remote.waiting == 0) remote.progress_at = now;
    const Message message{&remote, slots_[index], frame.size + std::uint32_t{sizeof(Envelope)}};
    const Outcome outcome = remote.waiting == 0 ? offer(message, now) : Outcome::busy;
    if (outcome == Outcome::busy) {
      waiting_.push_back(message);
      ++remote.waiting;
      counters_.fragments_in_use.add();
    }
    if (outcome == Outcome::busy || outcome == Outcome::posted) take_slot(index);
  }
  link_.flush();
}

// A peer may have as much in flight as is left for all the others. A quarter of the queue is kept back, so
// that each can always have one message there.
Outcome Sender::offer(const Message& message, Instant now) {
  Remote& remote = *message.remote;
  if (remote.in_flight != 0 && remote.in_flight + in_flight_ >= link_.info().send_depth * 3 / 4)
    return Outcome::busy;
  const Outcome outcome = link_.send(remote, message.slot, message.size);
  if (outcome == Outcome::posted) {
    bound_for_[message.slot] = &remote;
    ++remote.in_flight;
    ++in_flight_;
  } else if (outcome == Outcome::copied) {
    remote.progress_at = now;
  } else if (outcome == Outcome::failed) {
    counters_.send_failures.add();
  }
  return outcome;
}

void Sender::finished(Slot slot, Instant now) {
  Remote& remote = *bound_for_[slot];
  remote.progress_at = now;
  --remote.in_flight;
  --in_flight_;
  free_.push_back(slot);
}

bool Sender::is_hopeless(const Remote& remote, Instant now) const {
  const Duration stalled = now - remote.progress_at;
  return stalled > default_timeout || (stalled > patience_when_short && free_.size() < burst);
}

void Sender::retry(Instant now) {
  ++round_;
  std::erase_if(waiting_, [&](const Message& message) {
    Remote& remote = *message.remote;
    Outcome outcome = Outcome::busy;
    if (!remote.given_up && remote.busy_in_round != round_) outcome = offer(message, now);
    if (outcome == Outcome::busy) {
      remote.busy_in_round = round_;
      if (!remote.given_up && !is_hopeless(remote, now)) return false;
      counters_.send_failures.add();
    }
    if (outcome != Outcome::posted) free_.push_back(message.slot);
    --remote.waiting;
    return true;
  });
  counters_.fragments_in_use.set(waiting_.size());
  link_.flush();
}

}  // namespace sluice::hw::fabric
