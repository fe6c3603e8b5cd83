// The engine: reliable channels over unreliable rails. One thread owns it. It makes no system call and
// reads no clock: time comes from its caller, and frames from its drivers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/channel.hpp"
#include "core/time.hpp"
#include "dataplane/wire/config.hpp"
#include "dataplane/wire/control.hpp"
#include "dataplane/wire/counters.hpp"
#include "hw/driver.hpp"

namespace sluice::dataplane {

struct EngineImage;
class Heirs;

// A path, as operators see it.
struct PathReport {
  NetAddress remote;
  RailIndex rail = 0;
  bool up = false;
  std::uint64_t tx_bytes = 0;
  std::uint64_t rx_bytes = 0;
  std::uint64_t tx_frames = 0;
  std::uint64_t retransmitted_frames = 0;
  Duration round_trip{};
  std::uint32_t window = 0;
  std::uint32_t frame_size = 0;
  std::uint32_t connection = 0;  // the same for all the paths to one peer
};

// The channel, sink and push calls are those of core/route.hpp, except that nothing leaves before the
// next `poll` or `flush`. Channel ids must be live; the engine does not ask whose they are.
class Engine {
 public:
  // `local` leads to the node's own engines, this one among them. The host that gives one also decides when
  // it lets the engine sleep.
  Engine(const EngineConfig& config, std::span<hw::Driver* const> rails, hw::Driver* local = nullptr);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  Engine(Engine&&) = delete;
  Engine& operator=(Engine&&) = delete;
  ~Engine();

  // One pass. Returns the work done, so that the host can choose to yield or sleep.
  std::size_t poll(Instant now);
  // Only the sending half of that. It calls no listener.
  std::size_t flush(Instant now);
  // Sends what is waiting and adds the rails' descriptors. Returns when to poll again regardless.
  Instant prepare_sleep(Instant now, std::vector<int>& descriptors);

  // The host carries these to the Handshaker, clears them, and brings its decisions back. `apply` may
  // call listeners.
  std::vector<Question>& questions();
  void apply(const Decision& decision, Instant now);

  PortId attach(EndpointId id, const Secret& secret, ChannelListener& listener);
  // Closes the port's channels with `cause` and frees its names. The listener is not called again.
  void detach(PortId port, Errc cause);
  // Whether a port that was detached still has channels that are delivering.
  [[nodiscard]] bool lingers(PortId port) const;
  // The listener has room again after `deliver` took less than it was offered. Acts at the next poll.
  void resume(PortId port);
  [[nodiscard]] Locator locator(PortId port) const;

  void publish(PortId port, std::string_view name, std::string_view token, Cookie cookie);
  void unpublish(PortId port, std::string_view name);
  void lookup(PortId port, NetAddress node, std::string_view name, std::string_view token, Duration patience,
              Cookie cookie);

  ChannelId open(PortId port, const Locator& peer);
  void close(ChannelId channel, Errc cause);
  // The caller will close it soon, so a new channel between the same endpoints waits as if it had.
  void foresee_close(ChannelId channel);
  // The driver under the channel, or "loopback" between two ports of this engine.
  [[nodiscard]] std::string_view carrier(ChannelId channel) const;

  // Null when the channel would hold more than send_queue_bytes that are not yet `freed`.
  std::byte* reserve(ChannelId channel, std::size_t size);
  void commit(ChannelId channel, std::size_t size);

  SinkId open_sink(ChannelId channel, MutableBytes buffer, Cookie cookie);
  void close_sink(SinkId sink);
  PushId push(ChannelId channel, SinkId sink, std::uint64_t offset, Bytes bytes, Cookie cookie);
  void cancel_push(PushId push);

  // The caller keeps the same pages under `bytes` while it holds the result, so RDMA registers them only
  // once. Any thread may let go of it, also after the engine has gone. Null where it would be of no use.
  [[nodiscard]] std::shared_ptr<void> keep_pinned(Bytes bytes);

  // No closed channel is still delivering; and why one could not, if that has happened.
  [[nodiscard]] bool drained() const;
  [[nodiscard]] Errc drain_error() const;
  // Drops every connection, and asks the handshaker to tell the peers. It may call listeners.
  void shut_down();

  // Frees the blocks that it keeps for the next burst.
  void drop_spares();

  // For a takeover, when there are no questions. Only a new engine with the same incarnation and rails can be
  // restored; that throws Error if the image is damaged. Transfers that were going by RDMA go on in frames.
  [[nodiscard]] EngineImage save() const;
  void restore(const EngineImage& image, Heirs& heirs, Instant now);

  [[nodiscard]] const EngineCounters& counters() const;
  [[nodiscard]] const FrameCounters& counters(RailIndex rail) const;
  // Visits every connection.
  [[nodiscard]] std::vector<PathReport> report_paths() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace sluice::dataplane
