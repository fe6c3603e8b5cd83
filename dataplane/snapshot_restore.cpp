// Rebuilds an engine's lists and indices from an image, checking whatever they rest on.
#include "dataplane/snapshot.hpp"
#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane {
namespace {

using Phase = Channel::Phase;

// No stream gets this far, so sums of offsets and sizes cannot wrap. A closing channel's credit stands here.
constexpr std::uint64_t furthest_offset = std::uint64_t{1} << 62U;
constexpr std::uint32_t most_connection_ids = 1 << 20;

class Restorer {
 public:
  Restorer(State& state, Heirs& heirs) : state_(state), heirs_(heirs) {}

  void add(const image::Port& image);
  void add(const image::Connection& image, Connections& connections, Instant now);
  void add(const image::Channel& image, const image::Activity* activity);
  void finish() const;

 private:
  void connect(std::uint32_t index, Incarnation peer);
  void add(std::uint32_t index, const image::Activity& image);
  void refill_queue(std::uint32_t index, const image::Piece& unacknowledged);
  void refill_held(std::uint32_t index, const image::Piece& piece);
  void add(std::uint32_t index, const image::Sink& image);
  void add(std::uint32_t index, const image::Push& image);
  MutableBytes memory(std::uint32_t channel, const OldPlace& old);

  State& state_;
  Heirs& heirs_;
  std::size_t transfers_ = 0;
};

void Restorer::add(const image::Port& image) {
  Port& port = state_.ports[image.id];
  port.id = image.endpoint;
  port.secret = image.secret;
  if (!image.attached) return;
  port.listener = &heirs_.listener(image.id);
  require_intact(state_.port_by_endpoint.emplace(port.id, index_of(image.id)).second);
}

void Restorer::add(const image::Connection& image, Connections& connections, Instant now) {
  const auto [index, added] = state_.connection_to(image.peer);
  require_intact(added);
  Connection& connection = state_.connections.at(index);
  connection.site = image.site;
  if (image.local_id == ConnectionId{}) return;

  const std::size_t slot = index_of(image.local_id);
  require_intact(slot < most_connection_ids && image.paths.size() <= max_paths &&
                 image.lead < image.paths.size());
  require_intact(slot >= state_.connection_by_id.size() || state_.connection_by_id[slot] == no_index);
  PathPlans plans{.proven = image.lead};
  for (const image::Path& path : image.paths) {
    require_intact(path.plan.rail < state_.rails.size() && path.plan.frame_size >= hw::min_frame_size);
    PathPlan& plan = plans.paths[plans.count++] = path.plan;
    // The device may have been given a smaller MTU since it was last opened.
    plan.frame_size =
        std::min<std::uint32_t>(plan.frame_size, state_.rails[plan.rail].driver->info().frame_size) & 0xffffU;
  }
  connections.apply({.local_id = image.local_id,
                     .remote_id = image.remote_id,
                     .peer = image.peer,
                     .remote_engine = image.site.engine,
                     .local_challenge = image.local_challenge,
                     .remote_challenge = image.remote_challenge,
                     .plans = plans},
                    now);
  connection.opens_sent = image.opens_sent;
  connection.opens_heard_of = image.opens_heard_of;
  connection.first_fresh_open = image.first_fresh_open;
  for (const std::uint32_t at : connection.paths()) {
    Path& path = state_.paths.at(at);
    const image::Path& old = image.paths[path.id];
    path.next_number = path.acknowledged_end = path.lost_end = old.next_number;
    path.received.resume(old.received_end);
    path.marks_heard = old.marks_heard;
    path.marks_seen = old.marks_seen;
    path.probe_due = true;
  }
}

void Restorer::add(const image::Channel& image, const image::Activity* activity) {
  const std::uint32_t index = index_of(image.id);
  Channel& channel = state_.channels.at(index);
  require_intact(image.phase <= raw(Phase::ended));
  channel = {.phase = static_cast<Phase>(image.phase),
             .cause = image.cause,
             .accepted_here = image.accepted_here,
             .recalling = image.recalling,
             .remote = image.remote,
             .peer = image.peer,
             .sent = image.sent,
             .outbound = {image.outbound[0], image.outbound[1]},
             .delivered = image.delivered,
             .inbound = {image.inbound[0], image.inbound[1]},
             .window = image.window};
  state_.counters.channels.add();
  const bool settled = channel.phase == Phase::live && channel.open_at_both_ends();
  require_intact(channel.sent < furthest_offset && channel.delivered <= furthest_offset);
  require_intact(channel.unspent_credit() <= (channel.phase == Phase::closing ? 0 : send_queue_bytes));
  require_intact((settled || activity != nullptr) && (channel.open_at_both_ends() || !channel.accepted_here));

  if (Port* const port = state_.ports.find(image.port)) {
    require_intact(port->listener != nullptr || channel.phase == Phase::closing);
    channel.port = index_of(image.port);
    port->channels.push_back(state_.channels, index);
    port->credit_out += channel.unspent_credit();
    require_intact(port->credit_out <= state_.config.port_credit_bytes);
    if (image.holds_credit) port->holders.push_back(state_.channels, index);
  } else {
    require_intact(channel.phase == Phase::closing && channel.accepted_here);
  }
  if (channel.phase != Phase::ended) connect(index, image.connection);
  if (activity != nullptr) add(index, *activity);
  if (image.owes_signal || !settled) state_.signal(index);
}

// Unlike State::join, it leaves an idle channel idle.
void Restorer::connect(std::uint32_t index, Incarnation peer) {
  Channel& channel = state_.channels.at(index);
  const auto found = state_.connection_by_peer.find(peer);
  require_intact(found != state_.connection_by_peer.end());
  Connection& connection = state_.connections.at(found->second);
  require_intact(connection.established() || !channel.open_at_both_ends());
  channel.connection = found->second;
  connection.channels.push_back(state_.channels, index);
  ++connection.channel_count;
  if (!channel.accepted_here) return;
  require_intact(!state_.accepted.contains(channel.connection, channel.remote));
  state_.accepted.insert(index);
}

void Restorer::add(std::uint32_t index, const image::Activity& image) {
  Activity& activity = state_.activate(index);
  const Channel& channel = state_.channels.at(index);
  activity.wanted_out = image.wanted_out;
  activity.wanted_in = image.wanted_in;
  activity.secret = image.secret;
  activity.site = image.site;
  if (channel.connection != no_index && !state_.connections.at(channel.connection).established())
    state_.seek(index);
  refill_queue(index, image.unacknowledged);
  if (channel.phase == Phase::closing || image.closes_soon)
    state_.list_as_closing(state_.activities.at(channel.activity).channel);
  if (channel.phase == Phase::closing) {
    if (!channel.open_at_both_ends()) {
      state_.connections.at(channel.connection).unheard.push_back(state_.activities, channel.activity);
    }
    return;
  }
  Port& port = state_.ports.at(channel.port);
  if (image.starving) port.starving.push_back(state_.activities, channel.activity);
  if (image.stalled) port.stalled.push_back(state_.activities, channel.activity);
  for (const image::Piece& piece : image.undelivered) refill_held(index, piece);
  for (const image::Sink& sink : image.sinks) add(index, sink);
  for (const image::Push& push : image.pushes) add(index, push);
}

void Restorer::refill_queue(std::uint32_t index, const image::Piece& unacknowledged) {
  const Channel& channel = state_.channels.at(index);
  Bytes bytes = from_blob(unacknowledged.bytes);
  require_intact(unacknowledged.offset <= channel.sent &&
                 channel.sent - unacknowledged.offset <= bytes.size());
  require_intact(bytes.size() <= send_queue_bytes && (channel.port != no_index || bytes.empty()));
  require_intact(channel.open_at_both_ends() || channel.sent == 0);
  SendQueue& queue = state_.activate(index).queue = SendQueue(unacknowledged.offset);
  while (!bytes.empty()) {
    const std::size_t size = std::min(bytes.size(), max_record_size);
    copy_bytes(queue.reserve(state_.blocks, size), bytes.data(), size);
    queue.commit(size);
    bytes = bytes.subspan(size);
  }
  if (channel.connection == no_index) return;
  for (std::uint64_t offset = queue.begin(); offset < channel.sent; offset += max_record_size) {
    const Content lost{Content::Kind::stream,
                       static_cast<std::uint16_t>(std::min(channel.sent - offset, max_record_size)),
                       raw(state_.channels.id_at(index)), offset};
    state_.connections.at(channel.connection)
        .lost.push_back(state_.sent, index_of(state_.sent.emplace(lost).id));
  }
  if (channel.sent < queue.end()) state_.schedule(index);
}

void Restorer::refill_held(std::uint32_t index, const image::Piece& piece) {
  const Channel& channel = state_.channels.at(index);
  require_intact(piece.offset - channel.delivered < send_queue_bytes && piece.offset >= channel.delivered);
  require_intact(!piece.bytes.empty());
  std::unique_ptr<Reassembly>& held = state_.activate(index).held;
  if (held == nullptr) held = std::make_unique<Reassembly>(state_.blocks, channel.delivered);
  require_intact(held->store(piece.offset, from_blob(piece.bytes)));
}

void Restorer::add(std::uint32_t index, const image::Sink& image) {
  Sink* const sink = state_.sinks.find(image.id);
  require_intact(sink != nullptr && sink->channel == no_index);
  *sink = {.channel = index, .buffer = memory(index, image.buffer), .cookie = image.cookie};
  for (const image::Range& range : image.placed) {
    require_intact(range.begin <= range.end && range.end <= sink->buffer.size());
    sink->placed.add(range.begin, range.end);
  }
  state_.activate(index).sinks.push_back(state_.sinks, index_of(image.id));
}

void Restorer::add(std::uint32_t index, const image::Push& image) {
  Push* const push = state_.pushes.find(image.id);
  require_intact(push != nullptr && push->channel == no_index && image.acknowledged < image.bytes.size);
  *push = {index,        image.sink,        image.sink_offset, memory(index, image.bytes),
           image.cookie, image.acknowledged};
  push->acknowledged.add(0, image.acknowledged);
  state_.activate(index).pushes.push_back(state_.pushes, index_of(image.id));
  const Channel& channel = state_.channels.at(index);
  if (channel.connection != no_index && channel.open_at_both_ends())
    turns::queue_push(state_, index_of(image.id));
}

MutableBytes Restorer::memory(std::uint32_t channel, const OldPlace& old) {
  ++transfers_;
  return heirs_.memory(state_.ports.id_at(state_.channels.at(channel).port), old);
}

void Restorer::finish() const {
  require_intact(transfers_ == state_.sinks.size() + state_.pushes.size());
  state_.connections.for_each([&](State::Slot, const Connection& connection) {
    if (connection.established()) state_.wake(connection);
  });
}

}  // namespace

void restore_snapshot(const EngineImage& image, State& state, Connections& connections, Heirs& heirs,
                      Instant now) {
  restore_slots(state.ports, image.port_slots, image.ports);
  restore_slots(state.channels, image.channel_slots, image.channels);
  state.sinks.restore(image.sink_slots);
  state.pushes.restore(image.push_slots);

  Restorer restorer(state, heirs);
  for (const image::Port& port : image.ports) restorer.add(port);
  for (const image::Connection& connection : image.connections) restorer.add(connection, connections, now);
  auto activity = image.activities.begin();
  for (const image::Channel& channel : image.channels) {
    require_intact(!channel.active || activity != image.activities.end());
    restorer.add(channel, channel.active ? &*activity++ : nullptr);
  }
  restorer.finish();
}

}  // namespace sluice::dataplane
