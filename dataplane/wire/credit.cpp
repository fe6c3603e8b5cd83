#include "dataplane/wire/credit.hpp"

#include <algorithm>

#include "dataplane/wire/state.hpp"

namespace sluice::dataplane::credit {
namespace {

constexpr std::uint32_t min_window = 8 << 10;
constexpr std::uint32_t max_window = send_queue_bytes;
constexpr std::uint64_t boundless = std::uint64_t{1} << 62;

std::uint64_t available(const State& state, const Port& port) {
  return state.config.port_credit_bytes - port.credit_out;
}

std::uint64_t committed(const State& state, const Channel& channel) {
  const Activity* activity = state.find_activity(channel);
  return activity == nullptr ? channel.sent : activity->queue.end();
}

bool is_wanted(const State& state, const Channel& channel) {
  const Activity* activity = state.find_activity(channel);
  return activity != nullptr && activity->wanted_in > channel.inbound.limit();
}

// The last sixteenth goes only for records that are waiting. A dead peer answers no recall, and what its idle
// channels hold must not stop everybody else.
bool only_reserve_left(const State& state, const Port& port) {
  return available(state, port) <= state.config.port_credit_bytes / 16;
}

// Windows grow with use while credit is plentiful, and shrink while it is not.
void grant(State& state, Port& port, std::uint32_t index) {
  Channel& channel = state.channels.at(index);
  const bool scarce = available(state, port) < state.config.port_credit_bytes / 4 || !port.starving.empty();
  channel.window = std::clamp(scarce ? channel.window / 2 : channel.window * 4, min_window, max_window);
  if (channel.window <= channel.unspent_credit()) return;
  std::uint64_t amount = std::min(channel.window - channel.unspent_credit(), available(state, port));
  if (only_reserve_left(state, port)) {
    if (!is_wanted(state, channel)) return;
    amount = std::min(amount, state.find_activity(channel)->wanted_in - channel.inbound.limit());
  }
  channel.inbound.granted += amount;
  channel.recalling = false;
  port.credit_out += amount;
  port.holders.push_back(state.channels, index);
  state.signal(index);
}

void feed_starving(State& state, Port& port) {
  const bool pinched = !port.starving.empty() && only_reserve_left(state, port);
  while (!port.starving.empty() && available(state, port) != 0) {
    grant(state, port, state.activities.at(port.starving.pop_front(state.activities)).channel);
  }
  while ((pinched || !port.starving.empty()) && !port.holders.empty()) {
    const std::uint32_t holder = port.holders.pop_front(state.channels);
    state.channels.at(holder).recalling = true;
    state.signal(holder);
  }
}

// Keeps the credit that the queued records need, so that a recall never stops progress.
void forfeit_unused(State& state, std::uint32_t index) {
  Channel& channel = state.channels.at(index);
  const std::uint64_t needed = committed(state, channel);
  if (channel.outbound.limit() <= needed) return;
  channel.outbound.forfeited += channel.outbound.limit() - needed;
  state.signal(index);
}

}  // namespace

void top_up(State& state, std::uint32_t index) {
  const Channel& channel = state.channels.at(index);
  if (channel.unspent_credit() > channel.window / 2 || channel.phase != Channel::Phase::live) return;
  Port& port = state.ports.at(channel.port);
  if (port.starving.empty() && !only_reserve_left(state, port)) {
    grant(state, port, index);
  } else if (is_wanted(state, channel)) {
    port.starving.push_back(state.activities, channel.activity);
    feed_starving(state, port);
  }
}

void spent(State& state, std::uint32_t index, std::uint64_t bytes) {
  Channel& channel = state.channels.at(index);
  Port& port = state.ports.at(channel.port);
  channel.delivered += bytes;
  port.credit_out -= bytes;
  if (!port.starving.empty()) feed_starving(state, port);
  top_up(state, index);
}

void waive(State& state, std::uint32_t index) {
  withdraw(state, index);
  Channel& channel = state.channels.at(index);
  channel.inbound.granted = boundless;
  channel.delivered = channel.inbound.limit();
  channel.recalling = false;
}

void withdraw(State& state, std::uint32_t index) {
  const Channel& channel = state.channels.at(index);
  Port& port = state.ports.at(channel.port);
  port.credit_out -= channel.unspent_credit();
  port.holders.erase(state.channels, index);
  port.starving.erase(state.activities, channel.activity);
  feed_starving(state, port);
}

void request(State& state, std::uint32_t index) {
  Activity& activity = state.activate(index);
  if (activity.wanted_out > state.channels.at(index).outbound.limit()) return;
  activity.wanted_out = activity.queue.end();
  state.counters.credit_stalls.add();
  state.signal(index);
}

chunk::Credit describe(const State& state, std::uint32_t index) {
  const Channel& channel = state.channels.at(index);
  return {.channel = channel.remote,
          .source = state.channels.id_at(index),
          .granted = channel.inbound.granted,
          .forfeited = channel.outbound.forfeited,
          .wanted = state.activities.at(channel.activity).wanted_out,
          .recall = channel.recalling};
}

void learn(State& state, std::uint32_t index, const chunk::Credit& news) {
  Channel& channel = state.channels.at(index);
  if (news.granted >= channel.outbound.granted) {
    channel.outbound.granted = news.granted;
    if (news.recall != 0) forfeit_unused(state, index);
    if (channel.sent < committed(state, channel)) state.schedule(index);
  }

  Port& port = state.ports.at(channel.port);
  if (news.forfeited > channel.inbound.forfeited) {
    // Nobody can give back more than they hold.
    const std::uint64_t returned =
        std::min(news.forfeited - channel.inbound.forfeited, channel.unspent_credit());
    channel.inbound.forfeited += returned;
    port.credit_out -= returned;
    feed_starving(state, port);
  }
  if (news.wanted > channel.inbound.limit()) {
    std::uint64_t& wanted = state.activate(index).wanted_in;
    wanted = std::max(wanted, std::uint64_t{news.wanted});
  }
  if (is_wanted(state, channel)) top_up(state, index);
}

}  // namespace sluice::dataplane::credit
