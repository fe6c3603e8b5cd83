#include "client/daemon/route.hpp"

#include "client/daemon/daemon_route.hpp"
#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::client {
namespace {

// How long a stopped daemon may hold up a call that waits for it only to be tidy.
constexpr std::chrono::seconds courtesy{1};

// A channel that the daemon was never told of.
constexpr ipc::ChannelName unnamed{};

ipc::Text to_text(std::string_view text) {
  ipc::Text result;
  result.size = static_cast<std::uint8_t>(text.copy(result.bytes.data(), result.bytes.size()));
  return result;
}

}  // namespace

std::unique_ptr<HomeRoute> attach_to_daemon(const std::string& socket, ChannelListener& listener,
                                            bool must_encrypt) {
  auto route = std::make_unique<DaemonRoute>(socket, listener);
  if (must_encrypt && !route->encrypted()) {
    fail(Errc::key_mismatch,
         "a key file is set, but the daemon at {} does not encrypt; start it with --key-file, or set "
         "SLUICE_RAILS to do without it",
         socket);
  }
  return route;
}

DaemonRoute::DaemonRoute(const std::string& socket, ChannelListener& listener)
    : listener_(listener), link_(socket), bulk_(link_, channels_, *allocations_, listener) {}

DaemonRoute::~DaemonRoute() {
  if (generation_ == fork_generation()) link_.leave(bulk_.any_direct() ? never : Clock::now() + courtesy);
}

// Bulk in ordinary memory is copied as often as a record, so records are as large as they can be.
RouteLimits DaemonRoute::limits() const { return {.eager_bytes = 16 << 10, .head_bytes = 16 << 10}; }

std::string DaemonRoute::carrier(ChannelId channel) const {
  const std::string& known = channels_[channel].carrier;
  return known.empty() ? link_.first_driver() : known;
}

ChannelId DaemonRoute::open(const Locator& peer) {
  const auto [id, channel] = channels_.emplace();
  if (channels_.size() - accepted_.size() > ipc::client_limit::channels) {
    refused_.push_back(id);
  } else {
    channel.name = ipc::ChannelName{raw(id)};
    link_.post(ipc::command::Open{channel.name, peer});
  }
  return id;
}

void DaemonRoute::close(ChannelId channel, Errc cause) {
  DaemonChannel& closing = channels_[channel];
  const bool reached_directly = bulk_.abandon(channel);
  if (closing.name == unnamed) {
    forget(channel);
    return;
  }
  closing.draining = true;
  ++draining_;
  retire(channel, cause);
  if (reached_directly) link_.fence();
}

void DaemonRoute::retire(ChannelId id, Errc cause) {
  channels_[id].closed = true;
  link_.post(ipc::command::Close{channels_[id].name, cause});
}

void DaemonRoute::forget(ChannelId id) {
  const DaemonChannel& channel = channels_[id];
  queued_bytes_ -= channel.queued_bytes;
  draining_ -= channel.draining ? 1 : 0;
  accepted_.erase(channel.name);
  channels_.erase(id);
}

std::byte* DaemonRoute::reserve(ChannelId channel, std::size_t size) {
  std::byte* const room = link_.extend_batch(channel, size);
  return room != nullptr ? room : begin_batch(channel, size);
}

[[gnu::noinline]] std::byte* DaemonRoute::begin_batch(ChannelId id, std::size_t size) {
  link_.publish_batch();
  DaemonChannel& channel = channels_[id];
  const std::size_t limit =
      std::min({max_record_size, ipc::client_limit::channel_bytes - channel.queued_bytes,
                ipc::client_limit::queued_bytes - queued_bytes_});
  if (limit < size || channel.name == unnamed || link_.lost()) return nullptr;
  sending_ = &channel;
  urgent_ = std::exchange(channel.last_pass, pass_) != pass_;
  return link_.begin_batch(id, channel.name, limit);
}

void DaemonRoute::commit(ChannelId channel, std::size_t size) {
  commit_more(channel, size);
  if (urgent_ || link_.daemon_sleeps()) link_.publish_batch();
}

void DaemonRoute::commit_more(ChannelId /*channel*/, std::size_t size) {
  sending_->queued_bytes += size;
  queued_bytes_ += size;
  link_.commit(size);
}

Sink DaemonRoute::open_sink(ChannelId channel, Buffer buffer, Cookie cookie) {
  return bulk_.open_sink(channel, {buffer.data(), buffer.size()}, cookie);
}

PushId DaemonRoute::push(ChannelId channel, SinkId sink, std::uint64_t offset, ConstBuffer bytes,
                         Cookie cookie) {
  return bulk_.push(channel, sink, offset, {bytes.data(), bytes.size()}, cookie);
}

std::size_t DaemonRoute::poll() {
  std::size_t work = link_.flush();
  work += read_events();
  work += bulk_.feed();
  if (!refused_.empty()) [[unlikely]] {
    work += fail_refused();
  }
  if (link_.lost() && !link_.next_event()) [[unlikely]] {
    work += fail_everything();
  }
  // What the listener sent in reply.
  link_.publish_batch();
  ++pass_;
  return work;
}

std::size_t DaemonRoute::tend() {
  link_.tend();
  unshare_released();
  return 0;
}

Instant DaemonRoute::prepare_sleep(std::vector<int>& descriptors) {
  unshare_released();
  const bool failures_due = !refused_.empty() || (link_.lost() && channels_.size() + questions_.size() != 0);
  const bool idle = bulk_.feed() == 0 && link_.prepare_sleep(descriptors);
  return idle && !failures_due ? never : Instant{};
}

void DaemonRoute::unshare_released() {
  for (const std::uint64_t name : allocations_->take_released())
    link_.post(ipc::command::Unshare{ipc::RegionId{name}});
}

std::size_t DaemonRoute::fail_refused() {
  const std::vector<ChannelId> refused = std::exchange(refused_, {});
  for (const ChannelId id : refused) {
    if (channels_.find(id) == nullptr) continue;
    listener_.closed(id, Errc::limit_exceeded);
    forget(id);
  }
  return refused.size();
}

std::size_t DaemonRoute::fail_everything() {
  const std::size_t work = channels_.size() + questions_.size();
  if (work == 0) return 0;
  channels_.for_each([&](ChannelId id, DaemonChannel& channel) {
    if (!channel.closed) {
      bulk_.abandon(id);
      listener_.closed(id, Errc::daemon_lost);
    } else if (channel.draining && channel.queued_bytes != 0) {
      drain_error_ = Errc::daemon_lost;
    }
    link_.publish_batch();
    forget(id);
  });
  questions_.for_each([&](Cookie question, Cookie) {
    handle(ipc::event::Answered{question, raw(Errc::daemon_lost), {}});
  });
  return work;
}

void DaemonRoute::publish(std::string_view name, std::string_view token, Cookie cookie) {
  link_.post(ipc::command::Publish{questions_.emplace(cookie).id, to_text(name), to_text(token)});
}

void DaemonRoute::lookup(NetAddress node, std::string_view name, std::string_view token, Duration patience,
                         Cookie cookie) {
  link_.post(
      ipc::command::Lookup{questions_.emplace(cookie).id, node, patience, to_text(name), to_text(token)});
}

// Another endpoint may publish the name as soon as this returns.
void DaemonRoute::unpublish(std::string_view name) {
  link_.post(ipc::command::Unpublish{to_text(name)});
  link_.fence(Clock::now() + courtesy);
}

Memory DaemonRoute::allocate(std::size_t size) {
  unshare_released();
  // Memory that the daemon will not take is still good, and is staged like any other.
  return allocations_->allocate(size, [&](int descriptor) -> std::uint64_t {
    try {
      return raw(
          link_.call().ask({.kind = ipc::Request::Kind::share, .size = size}, {&descriptor, 1}).reply.region);
    } catch (const Error& error) {
      if (!std::exchange(warned_, true)) log::warn("allocated memory will be staged, since {}", error.what());
      return 0;
    }
  });
}

// It waits, so that no request goes to this process and is then overtaken by one that the daemon serves.
void DaemonRoute::offer(Key key, const Exposure& region, const Backing& backing) {
  if (backing.share == 0 || offered_.size() == ipc::client_limit::exposures) return;
  offered_.insert(key);
  link_.post(ipc::command::Expose{key, ipc::RegionId{backing.share}, backing.offset, region.size, region.base,
                                  region.rights});
  link_.fence();
}

void DaemonRoute::withdraw(Key key) {
  if (offered_.erase(key) == 0) return;
  link_.post(ipc::command::Withdraw{key});
  link_.fence();
}

}  // namespace sluice::client
