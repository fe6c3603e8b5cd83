// The route through a daemon's engine. Used under the endpoint's lock.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "client/daemon/bulk.hpp"
#include "core/route.hpp"

namespace sluice::client {

// It keeps within the daemon's limits itself, so that the daemon can carry out each command at once and
// a stalled peer holds up only its own channel.
class DaemonRoute final : public HomeRoute {
 public:
  DaemonRoute(const std::string& socket, ChannelListener& listener);
  DaemonRoute(const DaemonRoute&) = delete;
  DaemonRoute& operator=(const DaemonRoute&) = delete;
  DaemonRoute(DaemonRoute&&) = delete;
  DaemonRoute& operator=(DaemonRoute&&) = delete;
  ~DaemonRoute() override;

  [[nodiscard]] bool encrypted() const { return link_.encrypted(); }

  [[nodiscard]] RouteLimits limits() const override;
  [[nodiscard]] std::string carrier(ChannelId channel) const override;

  ChannelId open(const Locator& peer) override;
  void close(ChannelId channel, Errc cause) override;
  std::byte* reserve(ChannelId channel, std::size_t size) override;
  void commit(ChannelId channel, std::size_t size) override;

  void commit_more(ChannelId channel, std::size_t size) override;

  Sink open_sink(ChannelId channel, Buffer buffer, Cookie cookie) override;
  PushId push(ChannelId channel, SinkId sink, std::uint64_t offset, ConstBuffer bytes,
              Cookie cookie) override;
  void close_sink(SinkId sink) override { bulk_.close_sink(sink); }
  void cancel_push(PushId push) override { bulk_.cancel_push(push); }

  void offer(Key key, const Exposure& region, const Backing& backing) override;
  void withdraw(Key key) override;

  std::size_t poll() override;
  std::size_t tend() override;
  Instant prepare_sleep(std::vector<int>& descriptors) override;
  [[nodiscard]] bool drained() const override { return draining_ == 0; }
  [[nodiscard]] Errc drain_error() const override { return drain_error_; }

  [[nodiscard]] const Locator& locator() const override { return link_.locator(); }
  void publish(std::string_view name, std::string_view token, Cookie cookie) override;
  void lookup(NetAddress node, std::string_view name, std::string_view token, Duration patience,
              Cookie cookie) override;
  void unpublish(std::string_view name) override;
  Memory allocate(std::size_t size) override;
  [[nodiscard]] std::optional<Backing> backing(Bytes bytes) const override {
    return allocations_->find(bytes);
  }
  [[nodiscard]] Errc failure() const override {
    return link_.lost() && channels_.size() == 0 ? Errc::daemon_lost : Errc::ok;
  }
  void report(Statistics& statistics) const override { statistics.attached = true; }

 private:
  std::byte* begin_batch(ChannelId id, std::size_t size);
  void retire(ChannelId id, Errc cause);
  void forget(ChannelId id);
  void unshare_released();
  std::size_t fail_refused();
  std::size_t fail_everything();

  // In events.cpp.
  std::size_t read_events();
  void dispatch(const ipc::RingEntry& entry);
  template <class Event>
  void decode(Bytes bytes);
  [[nodiscard]] ChannelId id_of(ipc::ChannelName name) const;
  void deliver(Bytes bytes);
  void handle(const ipc::event::Accepted& event);
  void handle(const ipc::event::Routed& event);
  void handle(const ipc::event::Freed& event);
  void handle(const ipc::event::Ended& event);
  void handle(const ipc::event::Released& event);
  void handle(const ipc::event::Done& event) { bulk_.done(event); }
  void handle(const ipc::event::Answered& event);

  ChannelListener& listener_;
  DaemonLink link_;
  DaemonChannel* sending_ = nullptr;  // the batch's channel
  bool urgent_ = false;               // the batch leaves with its first record
  std::uint32_t pass_ = 1;
  std::size_t queued_bytes_ = 0;  // over all channels

  DaemonChannels channels_;
  absl::flat_hash_map<ipc::ChannelName, ChannelId> accepted_;
  std::vector<ChannelId> refused_;  // opened past the limit, and unknown to the daemon
  std::size_t draining_ = 0;
  Errc drain_error_ = Errc::ok;

  std::shared_ptr<ipc::Allocations> allocations_ = std::make_shared<ipc::Allocations>();
  bool warned_ = false;  // that an allocation could not be shared
  absl::flat_hash_set<Key> offered_;
  DaemonBulk bulk_;
  SlotTable<Cookie, Cookie> questions_;  // the listener's word, by the daemon's
  std::uint32_t generation_ = fork_generation();
};

}  // namespace sluice::client
