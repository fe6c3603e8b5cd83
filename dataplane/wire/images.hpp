// What an engine and its handshaker hand to their successors in a new process. It is only what peers and
// clients rely on. Paths start again cold, and whatever was not acknowledged counts as lost.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/image.hpp"
#include "dataplane/wire/channel.hpp"

namespace sluice::dataplane {

void serialize(auto& archive, Site& site) { archive(site.remote, site.engine); }
void serialize(auto& archive, NodePort& port) { archive(port.engine, port.id); }

namespace image {

struct Port {
  PortId id{};
  EndpointId endpoint{};
  Secret secret{};
  bool attached = false;

  void serialize(auto& archive) { archive(id, endpoint, secret, attached); }
};

struct Path {
  PathPlan plan;
  std::uint64_t next_number = 0;
  std::uint64_t received_end = 0;  // no frame below it is accepted again
  std::uint16_t marks_heard = 0;
  std::uint16_t marks_seen = 0;

  void serialize(auto& archive) {
    archive(plan.remote, plan.rail, plan.frame_size, plan.remote_receive_bytes);
    archive(next_number, received_end, marks_heard, marks_seen);
  }
};

struct Connection {
  Incarnation peer{};
  Site site;
  ConnectionId local_id{};  // zero until the handshake is done, and then there are paths
  ConnectionId remote_id{};
  std::uint64_t local_challenge = 0;
  std::uint64_t remote_challenge = 0;
  std::uint32_t opens_sent = 0;
  std::uint32_t opens_heard_of = 0;
  std::uint32_t first_fresh_open = 0;
  std::vector<Path> paths;
  PathId lead = 0;

  void serialize(auto& archive) {
    archive(peer, site, local_id, remote_id, local_challenge, remote_challenge);
    archive(opens_sent, opens_heard_of, first_fresh_open, paths, lead);
  }
};

struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  void serialize(auto& archive) { archive(begin, end); }
};

struct Sink {
  SinkId id{};
  OldPlace buffer;
  Cookie cookie{};
  std::vector<Range> placed;

  void serialize(auto& archive) { archive(id, buffer, cookie, placed); }
};

struct Push {
  PushId id{};
  OldPlace bytes;
  Cookie cookie{};
  SinkId sink{};
  std::uint64_t sink_offset = 0;
  std::uint64_t acknowledged = 0;

  void serialize(auto& archive) { archive(id, bytes, cookie, sink, sink_offset, acknowledged); }
};

// Bytes of a stream.
struct Piece {
  std::uint64_t offset = 0;
  std::string bytes;

  void serialize(auto& archive) { archive(offset, bytes); }
};

struct Activity {
  Piece unacknowledged;
  std::vector<Piece> undelivered;
  std::uint64_t wanted_out = 0;
  std::uint64_t wanted_in = 0;
  Secret secret{};
  Site site;
  bool starving = false;
  bool stalled = false;
  bool closes_soon = false;
  std::vector<Sink> sinks;
  std::vector<Push> pushes;

  void serialize(auto& archive) {
    archive(unacknowledged, undelivered, wanted_out, wanted_in, secret, site);
    archive(starving, stalled, closes_soon, sinks, pushes);
  }
};

struct Channel {
  ChannelId id{};
  PortId port{};             // zero if it has none
  Incarnation connection{};  // likewise
  ChannelId remote{};
  EndpointId peer{};
  std::uint8_t phase = 0;
  Errc cause = Errc::ok;
  bool accepted_here = false;
  bool recalling = false;
  bool holds_credit = false;
  bool owes_signal = false;
  bool active = false;  // it has the next of EngineImage::activities
  std::uint64_t sent = 0;
  std::uint64_t delivered = 0;
  std::array<std::uint64_t, 2> outbound{};  // granted and forfeited
  std::array<std::uint64_t, 2> inbound{};
  std::uint32_t window = 0;

  [[nodiscard]] bool closing() const { return phase == raw(dataplane::Channel::Phase::closing); }
  void serialize(auto& archive) {
    archive(id, port, connection, remote, peer, phase, cause, accepted_here, recalling, holds_credit);
    archive(owes_signal, active, sent, delivered, outbound, inbound, window);
  }
};

struct Peering {
  ConnectionId id{};
  Incarnation peer{};
  std::uint64_t serial = 0;
  std::uint64_t challenge = 0;
  ConnectionId their_id{};
  std::uint64_t their_serial = 0;
  RailIndex rail = 0;
  Site site;
  bool confirmed = false;

  void serialize(auto& archive) {
    archive(id, peer, serial, challenge, their_id, their_serial, rail, site, confirmed);
  }
};

struct Attempt {
  Incarnation peer{};
  Site site;
  Duration waited{};

  void serialize(auto& archive) { archive(peer, site, waited); }
};

struct Published {
  std::string name;
  NodePort port;
  std::uint64_t token = 0;
  Locator locator;

  void serialize(auto& archive) { archive(name, port, token, locator); }
};

struct Search {
  std::string name;
  NodePort port;
  std::uint64_t token = 0;
  Cookie cookie{};
  NetAddress node;
  Duration patience{};
  Duration waited{};
  Errc verdict = Errc::ok;

  void serialize(auto& archive) { archive(name, port, token, cookie, node, patience, waited, verdict); }
};

}  // namespace image

struct EngineImage {
  Generations port_slots;
  Generations channel_slots;
  Generations sink_slots;
  Generations push_slots;
  std::vector<image::Port> ports;
  std::vector<image::Connection> connections;
  std::vector<image::Channel> channels;
  std::vector<image::Activity> activities;

  void serialize(auto& archive) {
    archive(port_slots, channel_slots, sink_slots, push_slots, ports, connections, channels, activities);
  }
};

struct HandshakerImage {
  Generations peering_slots;
  std::uint64_t serial = 0;
  std::vector<image::Peering> peerings;
  std::vector<image::Attempt> attempts;
  std::vector<image::Published> names;
  std::vector<image::Search> searches;

  void serialize(auto& archive) { archive(peering_slots, serial, peerings, attempts, names, searches); }
};

// Where an engine that is being restored finds its clients. The calls throw Error if there is no such thing.
class Heirs {
 public:
  virtual ChannelListener& listener(PortId port) = 0;
  virtual MutableBytes memory(PortId port, const OldPlace& old) = 0;

 protected:
  ~Heirs() = default;
};

}  // namespace sluice::dataplane
