#include "dataplane/snapshot.hpp"

namespace sluice::dataplane {
namespace {

image::Connection describe(const State& state, const Connection& connection) {
  image::Connection image{.peer = connection.peer,
                          .site = connection.site,
                          .local_id = connection.local_id,
                          .remote_id = connection.remote_id,
                          .local_challenge = connection.local_challenge,
                          .remote_challenge = connection.remote_challenge,
                          .opens_sent = connection.opens_sent,
                          .opens_heard_of = connection.opens_heard_of,
                          .first_fresh_open = connection.first_fresh_open};
  for (const std::uint32_t index : connection.paths()) {
    const Path& path = state.paths.at(index);
    if (index == connection.lead) image.lead = path.id;
    image.paths.push_back({{path.remote, path.rail, path.frame_limit.agreed(), path.window.receive_bytes()},
                           path.next_number,
                           path.received.end(),
                           path.marks_heard,
                           path.marks_seen});
  }
  return image;
}

image::Activity describe(const State& state, Activity& activity) {
  image::Activity image{.unacknowledged = {activity.queue.begin(), std::string(activity.queue.size(), '\0')},
                        .wanted_out = activity.wanted_out,
                        .wanted_in = activity.wanted_in,
                        .secret = activity.secret,
                        .site = activity.site,
                        .starving = activity.in_starving.listed(),
                        .stalled = activity.in_stalled.listed(),
                        .closes_soon = activity.in_closing.listed()};
  if (activity.queue.size() != 0) {
    activity.queue.read(activity.queue.begin(),
                        std::as_writable_bytes(std::span(image.unacknowledged.bytes)));
  }
  if (activity.held != nullptr) {
    activity.held->for_each([&](std::uint64_t offset, Bytes bytes) {
      std::vector<image::Piece>& pieces = image.undelivered;
      if (pieces.empty() || pieces.back().offset + pieces.back().bytes.size() != offset)
        pieces.push_back({offset});
      pieces.back().bytes += to_blob(bytes);
    });
  }
  activity.sinks.for_each(state.sinks, [&](std::uint32_t index) {
    const Sink& sink = state.sinks.at(index);
    image.sinks.push_back({state.sinks.id_at(index), OldPlace::of(sink.buffer), sink.cookie});
    sink.placed.for_each([&](std::uint64_t begin, std::uint64_t end) {
      image.sinks.back().placed.push_back({begin, end});
    });
  });
  activity.pushes.for_each(state.pushes, [&](std::uint32_t index) {
    const Push& push = state.pushes.at(index);
    image.pushes.push_back({state.pushes.id_at(index), OldPlace::of(push.bytes), push.cookie, push.sink,
                            push.sink_offset, push.acknowledged.floor()});
  });
  return image;
}

image::Channel describe(const State& state, ChannelId id, const Channel& channel) {
  const Activity* const activity = state.find_activity(channel);
  return {.id = id,
          .port = channel.port == no_index ? PortId{} : state.ports.id_at(channel.port),
          .connection =
              channel.connection == no_index ? Incarnation{} : state.connections.at(channel.connection).peer,
          .remote = channel.remote,
          .peer = channel.peer,
          .phase = raw(channel.phase),
          .cause = channel.cause,
          .accepted_here = channel.accepted_here,
          .recalling = channel.recalling,
          .holds_credit = channel.in_holders.listed(),
          .owes_signal = activity != nullptr && activity->in_signalling.listed(),
          .active = activity != nullptr,
          .sent = channel.sent,
          .delivered = channel.delivered,
          .outbound = {channel.outbound.granted, channel.outbound.forfeited},
          .inbound = {channel.inbound.granted, channel.inbound.forfeited},
          .window = channel.window};
}

// Those whose last Open, Credit or Close is in flight or lost.
absl::flat_hash_set<ChannelId> unconfirmed_signals(const State& state) {
  absl::flat_hash_set<ChannelId> channels;
  state.sent.for_each([&](State::Slot, const SentChunk& sent) {
    if (sent.content.kind == Content::Kind::signal || sent.content.kind == Content::Kind::close) {
      channels.insert(ChannelId{sent.content.owner});
    }
  });
  return channels;
}

}  // namespace

EngineImage take_snapshot(const State& state) {
  EngineImage image{state.ports.generations(), state.channels.generations(), state.sinks.generations(),
                    state.pushes.generations()};
  state.ports.for_each([&](PortId id, const Port& port) {
    image.ports.push_back({id, port.id, port.secret, port.listener != nullptr});
  });
  state.connections.for_each([&](State::Slot, const Connection& connection) {
    image.connections.push_back(describe(state, connection));
  });
  const absl::flat_hash_set<ChannelId> unconfirmed = unconfirmed_signals(state);
  image.channels.reserve(state.channels.size());
  state.channels.for_each([&](ChannelId id, const Channel& channel) {
    image.channels.emplace_back(describe(state, id, channel)).owes_signal |= unconfirmed.contains(id);
    if (Activity* const activity = state.find_activity(channel))
      image.activities.push_back(describe(state, *activity));
  });
  return image;
}

}  // namespace sluice::dataplane
