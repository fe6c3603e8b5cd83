// Sinks and pushes. A push that fills a large sink is a SharedCopy where the sender may attach to the
// receiver; everything else goes through the ring. Used under the endpoint's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "client/same_host/link.hpp"
#include "client/same_host/shared_copy.hpp"
#include "core/route.hpp"

namespace sluice::client::same_host {

class Bulk {
 public:
  explicit Bulk(ChannelListener& listener) : listener_(listener) {}

  // As in Route. The link must then be polled.
  SinkId open_sink(Link& link, MutableBytes buffer, Cookie cookie);
  PushId push(Link& link, SinkId sink, std::uint64_t offset, Bytes bytes, Cookie cookie);
  void close_sink(SinkId id);
  void cancel_push(PushId id);
  void stop_all(const Link& link);

  // Takes a bulk entry of the link's ring. False if it breaks the protocol.
  [[nodiscard]] bool place(const Link& link, Bytes entry);

  // Copies a bounded amount and reports what has finished. Returns the work done, or nothing if the
  // peer broke the protocol.
  std::optional<std::size_t> advance(Link& link);

  // Reports the shared copies that are complete, and copies nothing.
  void settle(Link& link);

  // Asks the peer for a wake-up when `advance` can do more. False if it can already.
  [[nodiscard]] bool request_wake(Link& link);

  static bool idle(const Link& link) {
    return link.shared_sinks.empty() && link.shared_pushes.empty() && link.ring_pushes.empty();
  }

 private:
  struct OpenSink {
    Link* link;
    MutableBytes buffer;
    Cookie cookie;
    std::size_t missing;
    std::optional<SharedCopy> shared;
    bool helping = true;  // until a copy of this side's fails
  };

  struct Push {
    Link* link;
    SinkId sink;
    std::uint64_t offset;
    Bytes bytes;  // what the ring has yet to take
    Cookie cookie;
    std::optional<SharedCopy> shared;
  };

  static bool can_help(const OpenSink& sink);
  std::size_t read_chunk(Link& link);
  std::size_t write_chunk(Link& link);
  std::optional<std::size_t> reap_sinks(Link& link);
  std::size_t reap_pushes(Link& link);
  std::size_t feed_ring(Link& link);
  void fall_back_to_ring(PushId id, Push& push);
  void finish(SinkId id);
  void finish(PushId id);
  static void unshare(SinkId id, OpenSink& sink);
  static void unshare(PushId id, Push& push);

  ChannelListener& listener_;
  SlotTable<SinkId, OpenSink> sinks_;
  SlotTable<PushId, Push> pushes_;
};

}  // namespace sluice::client::same_host
