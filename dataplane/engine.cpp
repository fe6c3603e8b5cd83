#include "dataplane/engine.hpp"

#include <algorithm>

#include "core/overloaded.hpp"
#include "dataplane/connections.hpp"
#include "dataplane/crypto/frame_cipher.hpp"
#include "dataplane/loopback.hpp"
#include "dataplane/rdma/mover.hpp"
#include "dataplane/rx/receiver.hpp"
#include "dataplane/snapshot.hpp"
#include "dataplane/tx/transmitter.hpp"
#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane {
namespace {

// How often a rail is polled, while its host sleeps, if it has no descriptor or is backed up.
constexpr Duration blind_poll_interval = std::chrono::milliseconds(1);

// A Close that only lacks its acknowledgement holds up an exit for this many probes. The peer may
// have exited too, and nothing is lost by leaving.
constexpr std::uint8_t probes_for_close = 4;

}  // namespace

struct Engine::Parts final : AckHandler {
  explicit Parts(const EngineConfig& config) : state(config) {}

  void acknowledged(std::uint32_t path, const chunk::Ack& ack, Bytes ranges, Instant now) override {
    recovery.acknowledged(path, ack, ranges, now);
  }

  [[nodiscard]] std::span<Rail> devices() { return std::span(state.rails).first(state.rails.size() - 1); }

  [[nodiscard]] NodePort in_node(PortId port) const { return {state.config.index, port}; }

  // Commits read no clock, so a record is timed from the flush that follows.
  void start_timing(Instant now) {
    const Channel* channel = state.channels.find(std::exchange(state.to_time, {}));
    Activity* activity = channel == nullptr ? nullptr : state.find_activity(*channel);
    if (activity == nullptr || activity->queue.size() == 0) return;
    activity->timed_end = activity->queue.end();
    activity->timed_since = now;
  }

  Loopback loopback;
  State state;
  std::unique_ptr<FrameCipher> cipher;
  Delivery delivery{state};
  Recovery recovery{state};
  Receiver rx{state, delivery, *this};
  Transmitter tx{state, recovery};
  Connections connections{state, delivery, recovery};
  std::unique_ptr<rdma::Mover> rdma;  // null without RDMA
};

Engine::Engine(const EngineConfig& config, std::span<hw::Driver* const> rails, hw::Driver* local)
    : parts_(std::make_unique<Parts>(config)) {
  std::vector<Rail>& all = parts_->state.rails;
  if (local == nullptr) local = &parts_->loopback;
  all = std::vector<Rail>(rails.size() + 1);
  for (std::size_t index = 0; index < all.size(); ++index) {
    all[index].driver = index < rails.size() ? rails[index] : local;
    all[index].index = static_cast<RailIndex>(index);
  }
  if (config.keys) parts_->cipher = std::make_unique<FrameCipher>(parts_->state);
  for (Rail& rail : parts_->devices()) rail.cipher = parts_->cipher.get();
  parts_->rdma = rdma::Mover::make(parts_->state, parts_->delivery, parts_->recovery, parts_->tx);
  parts_->state.offload = parts_->rdma.get();
}

Engine::~Engine() = default;

std::size_t Engine::poll(Instant now) {
  Parts& parts = *parts_;
  parts.state.lag.pass_begins(now);
  parts.state.retire_activities(now);
  std::size_t work = 0;
  for (Rail& rail : parts.state.rails) work += parts.rx.receive(rail, now);
  if (parts.rdma) work += parts.rdma->receive();
  work += parts.delivery.resume();
  work += parts.connections.expire(now);
  work += flush(now);
  parts.state.lag.pass_ends(work != 0);
  return work;
}

std::size_t Engine::flush(Instant now) {
  std::size_t work = parts_->rdma ? parts_->rdma->transmit(now) : 0;
  for (Rail& rail : parts_->state.rails) work += parts_->tx.transmit(rail, now);
  if (parts_->state.to_time != ChannelId{}) parts_->start_timing(now);
  return work;
}

Instant Engine::prepare_sleep(Instant now, std::vector<int>& descriptors) {
  State& state = parts_->state;
  const bool sent = flush(now) != 0;
  if (sent || !parts_->loopback.empty() || !state.resumed.empty() || !state.questions.empty()) return now;
  state.lag.may_sleep();
  Instant wake = std::min(state.timers.next(), state.tidy_at);
  if (parts_->rdma) wake = std::min(wake, parts_->rdma->prepare_sleep(descriptors));
  if (!state.rails.back().idle()) wake = std::min(wake, now + blind_poll_interval);
  for (const Rail& rail : parts_->devices()) {
    const int descriptor = rail.driver->wait_descriptor();
    if (descriptor >= 0) descriptors.push_back(descriptor);
    if (descriptor < 0 || !rail.idle()) wake = std::min(wake, now + blind_poll_interval);
  }
  return wake;
}

std::vector<Question>& Engine::questions() { return parts_->state.questions; }

void Engine::apply(const Decision& decision, Instant now) {
  Parts& parts = *parts_;
  std::visit(Overloaded{
                 [&](const ControlFrame& frame) { parts.tx.transmit(frame); },
                 [&](const decide::Established& established) { parts.connections.apply(established, now); },
                 [&](const decide::Answer& answer) {
                   const Port* port = parts.state.ports.find(answer.port.id);
                   if (port == nullptr || port->listener == nullptr) return;
                   port->listener->answered(answer.cookie, answer.error, answer.locator);
                 },
                 [&](const decide::Rekey& rekey) { parts.cipher->rekey(rekey.keys); },
                 [&](const auto& failure) { parts.connections.apply(failure); },
             },
             decision);
}

PortId Engine::attach(EndpointId id, const Secret& secret, ChannelListener& listener) {
  const PortId port = parts_->state.ports.emplace(id, secret, &listener).id;
  parts_->state.port_by_endpoint[id] = index_of(port);
  return port;
}

void Engine::detach(PortId port, Errc cause) {
  State& state = parts_->state;
  Port& leaving = state.ports[port];
  leaving.channels.for_each(state.channels, [&](std::uint32_t index) {
    if (state.channels.at(index).phase != Channel::Phase::closing) close(state.channels.id_at(index), cause);
  });
  state.port_by_endpoint.erase(leaving.id);
  state.questions.emplace_back(ask::Unpublish{parts_->in_node(port), {}});
  leaving.listener = nullptr;
  state.remove_port_if_spent(index_of(port));
}

bool Engine::lingers(PortId port) const { return parts_->state.ports.find(port) != nullptr; }

void Engine::resume(PortId port) {
  State& state = parts_->state;
  if (!state.ports[port].stalled.empty()) state.resumed.push_back(state.ports, index_of(port));
}

Locator Engine::locator(PortId port) const {
  const State& state = parts_->state;
  const NetAddress address = state.rails.front().driver->info().address;
  return {.engine = state.config.index,
          .port = address.port,
          .ip = address.ip,
          .incarnation = state.config.incarnation,
          .endpoint = state.ports[port].id,
          .secret = state.ports[port].secret};
}

void Engine::publish(PortId port, std::string_view name, std::string_view token, Cookie cookie) {
  questions().emplace_back(
      ask::Publish{parts_->in_node(port), cookie, Name(name), token_digest(token), locator(port)});
}

void Engine::unpublish(PortId port, std::string_view name) {
  if (!name.empty()) questions().emplace_back(ask::Unpublish{parts_->in_node(port), Name(name)});
}

void Engine::lookup(PortId port, NetAddress node, std::string_view name, std::string_view token,
                    Duration patience, Cookie cookie) {
  questions().emplace_back(
      ask::Lookup{parts_->in_node(port), cookie, Name(name), token_digest(token), node, patience});
}

ChannelId Engine::open(PortId port, const Locator& peer) {
  State& state = parts_->state;
  const std::uint32_t index = state.add_channel(index_of(port));
  state.channels.at(index).peer = peer.endpoint;
  state.activate(index).secret = peer.secret;
  state.activate(index).site = {peer.net(), peer.engine};
  parts_->connections.place(index, peer.incarnation);
  return state.channels.id_at(index);
}

void Engine::close(ChannelId channel, Errc cause) {
  State& state = parts_->state;
  const Channel& closing = state.channels[channel];
  const bool nobody_to_tell =
      closing.connection == no_index || (!state.connections.at(closing.connection).established() &&
                                         state.activate(index_of(channel)).queue.size() == 0);
  if (nobody_to_tell) {
    state.remove_channel(index_of(channel));
  } else {
    state.begin_closing(index_of(channel), cause);
  }
}

void Engine::foresee_close(ChannelId channel) { parts_->state.list_as_closing(index_of(channel)); }

std::string_view Engine::carrier(ChannelId channel) const {
  const State& state = parts_->state;
  const std::uint32_t connection = state.channels[channel].connection;
  const std::uint32_t lead = connection == no_index ? no_index : state.connections.at(connection).lead;
  if (lead == no_index) return state.rails.front().driver->info().driver;
  return state.rails[state.paths.at(lead).rail].driver->carrier(state.paths.at(lead).remote);
}

std::byte* Engine::reserve(ChannelId channel, std::size_t size) {
  State& state = parts_->state;
  SendQueue& queue = state.activate(index_of(channel)).queue;
  return queue.size() + size > send_queue_bytes ? nullptr : queue.reserve(state.blocks, size);
}

void Engine::commit(ChannelId channel, std::size_t size) {
  State& state = parts_->state;
  Activity& sender = state.activate(index_of(channel));
  sender.queue.commit(size);
  if (sender.in_sending.listed()) return;
  state.schedule(index_of(channel));
  if (sender.timed_since == never) state.to_time = channel;
}

SinkId Engine::open_sink(ChannelId channel, MutableBytes buffer, Cookie cookie) {
  State& state = parts_->state;
  const SinkId id = state.sinks.emplace(index_of(channel), buffer, cookie).id;
  state.activate(index_of(channel)).sinks.push_back(state.sinks, index_of(id));
  return id;
}

void Engine::close_sink(SinkId sink) {
  if (parts_->state.sinks.find(sink) != nullptr) parts_->state.remove_sink(index_of(sink));
}

PushId Engine::push(ChannelId channel, SinkId sink, std::uint64_t offset, Bytes bytes, Cookie cookie) {
  State& state = parts_->state;
  const Channel& sender = state.channels[channel];
  const PushId id = state.pushes.emplace(index_of(channel), sink, offset, bytes, cookie).id;
  state.activate(index_of(channel)).pushes.push_back(state.pushes, index_of(id));
  // A sink's id arrives on the channel, so only a confused caller pushes before that is open.
  if (sender.connection != no_index && sender.open_at_both_ends()) {
    if (parts_->rdma && parts_->rdma->take(index_of(id))) return id;
    turns::queue_push(state, index_of(id));
    state.wake(state.connections.at(sender.connection));
  }
  return id;
}

void Engine::cancel_push(PushId push) {
  if (parts_->state.pushes.find(push) != nullptr) parts_->state.remove_push(index_of(push));
}

std::shared_ptr<void> Engine::keep_pinned(Bytes bytes) {
  return parts_->rdma ? parts_->rdma->keep_pinned(bytes) : nullptr;
}

bool Engine::drained() const {
  const State& state = parts_->state;
  for (std::uint32_t index = state.closing.front(); index != no_index;) {
    const Channel& channel = state.channels.at(state.activities.at(index).channel);
    if (!state.has_said_all(channel)) return false;
    const std::uint32_t lead = state.connections.at(channel.connection).lead;
    if (lead == no_index || state.paths.at(lead).probes < probes_for_close) return false;
    index = state.activities.at(index).in_closing.next;
  }
  return true;
}

Errc Engine::drain_error() const { return parts_->state.drain_error; }

void Engine::shut_down() {
  parts_->state.connections.for_each(
      [&](auto slot, Connection&) { parts_->connections.drop(index_of(slot), Errc::peer_closed); });
}

void Engine::drop_spares() { parts_->state.blocks.drop_spares(); }

EngineImage Engine::save() const {
  // Or the device would go on touching buffers that the successor then gives back to their owners.
  if (parts_->rdma) parts_->rdma->fall_back();
  return take_snapshot(parts_->state);
}

void Engine::restore(const EngineImage& image, Heirs& heirs, Instant now) {
  restore_snapshot(image, parts_->state, parts_->connections, heirs, now);
}

const EngineCounters& Engine::counters() const { return parts_->state.counters; }

const FrameCounters& Engine::counters(RailIndex rail) const { return parts_->state.rails[rail].counters; }

std::vector<PathReport> Engine::report_paths() const {
  const State& state = parts_->state;
  std::vector<PathReport> reports;
  reports.reserve(state.paths.size());
  state.paths.for_each([&](State::Slot, const Path& path) {
    reports.push_back({.remote = path.remote,
                       .rail = path.rail,
                       .up = path.up(),
                       .tx_bytes = path.tx_bytes,
                       .rx_bytes = path.rx_bytes,
                       .tx_frames = path.next_number - state.config.first_frame_number,
                       .retransmitted_frames = path.retransmitted_frames,
                       .round_trip = path.round_trip.smoothed(),
                       .window = path.window.bytes(),
                       .frame_size = path.frame_limit.bytes(),
                       .connection = path.connection});
  });
  return reports;
}

}  // namespace sluice::dataplane
