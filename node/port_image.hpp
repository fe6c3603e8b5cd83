// What a polling thread hands to its successor in a new process.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "dataplane/wire/images.hpp"
#include "node/orders.hpp"
#include "rma/executor_image.hpp"

namespace sluice::node {

namespace image {

struct Channel {
  ipc::ChannelName name{};
  ChannelId id{};
  std::uint64_t unacknowledged = 0;
  std::uint64_t unreported = 0;
  std::uint64_t own_bytes = 0;
  Errc closing = Errc::ok;
  Errc loss = Errc::ok;
  bool announced = false;
  bool routed = false;
  bool failed = false;
  std::uint64_t passing = 0;  // these two are the Sieve's
  std::string partial;

  void serialize(auto& archive) {
    archive(name, id, unacknowledged, unreported, own_bytes, closing, loss, announced, routed, failed,
            passing, partial);
  }
};

struct Region {
  ipc::RegionId id{};
  OldPlace place;

  void serialize(auto& archive) { archive(id, place); }
};

struct Transfer {
  ipc::TransferName name{};
  ChannelId channel{};
  ipc::RegionId region{};
  SinkId sink{};
  PushId push{};
  std::uint64_t size = 0;

  void serialize(auto& archive) { archive(name, channel, region, sink, push, size); }
};

struct Exposure {
  ipc::command::Expose command{};

  void serialize(auto& archive) {
    archive(command.key, command.region, command.offset, command.size, command.base, command.rights);
  }
};

// One that the client's ring has had no room for.
struct Event {
  std::uint8_t kind = 0;
  std::string bytes;

  void serialize(auto& archive) { archive(kind, bytes); }
};

// A client that has gone, and whose records are still being delivered.
struct Departed {
  dataplane::PortId port{};
  std::uint32_t uid = 0;
  std::uint64_t bytes = 0;

  void serialize(auto& archive) { archive(port, uid, bytes); }
};

struct Attempt {
  Incarnation peer{};
  NetAddress remote;
  EngineIndex engine = 0;
  std::uint32_t uid = 0;

  void serialize(auto& archive) { archive(peer, remote, engine, uid); }
};

}  // namespace image

struct PortImage {
  ClientId client{};
  dataplane::PortId port{};
  std::uint64_t command_position = 0;
  std::uint32_t commands_read = 0;
  std::uint64_t batch_read = 0;
  std::uint64_t event_position = 0;
  std::vector<image::Event> events;
  std::vector<image::Channel> channels;
  std::uint32_t next_serial = 0;
  std::vector<image::Region> regions;  // the staging area among them
  std::vector<image::Transfer> transfers;
  std::vector<image::Exposure> exposures;
  rma::ExecutorImage executor;
  std::uint64_t questions = 0;

  void serialize(auto& archive) {
    archive(client, port, command_position, commands_read, batch_read, event_position, events);
    archive(channels, next_serial, regions, transfers, exposures, executor, questions);
  }
};

struct PollerImage {
  dataplane::EngineImage engine;
  std::vector<PortImage> ports;
  std::vector<image::Departed> departed;
  std::vector<image::Attempt> attempts;

  void serialize(auto& archive) { archive(engine, ports, departed, attempts); }
};

// A client's memory and descriptors, as the new process has them. The engine's image has its id and secret.
struct Tenant {
  order::Attach attachment;
  std::map<ipc::RegionId, MutableBytes> regions;
};
using Tenants = std::map<ClientId, Tenant>;

// A user's account on the core that is being restored.
using Users = std::function<UserUsage&(std::uint32_t uid)>;

}  // namespace sluice::node
