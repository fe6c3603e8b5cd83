#include "client/self_route.hpp"

#include <deque>

#include "core/slot_table.hpp"

namespace sluice::client {
namespace {

constexpr std::size_t stream_bytes = 64 << 10;

// So that one huge message does not keep the endpoint from its other peers.
constexpr std::size_t copy_per_poll = 1 << 20;

class SelfRoute final : public Route {
 public:
  SelfRoute(EndpointId self, ChannelListener& listener) : self_(self), listener_(listener) {}

  [[nodiscard]] RouteLimits limits() const override { return {.eager_bytes = 4 << 10, .head_bytes = 0}; }
  [[nodiscard]] std::string carrier(ChannelId /*channel*/) const override { return "self"; }

  ChannelId open(const Locator& peer) override {
    if (peer.endpoint != self_) return {};
    written_.resize(stream_bytes);
    read_.resize(stream_bytes);
    return the_channel;
  }

  void close(ChannelId /*channel*/, Errc /*cause*/) override {
    size_ = 0;
    order_.clear();
  }

  std::byte* reserve(ChannelId /*channel*/, std::size_t size) override {
    return size_ + size <= stream_bytes ? &written_[size_] : nullptr;
  }
  void commit(ChannelId /*channel*/, std::size_t size) override { size_ += size; }

  Sink open_sink(ChannelId /*channel*/, Buffer buffer, Cookie cookie) override {
    return {sinks_.emplace(buffer.data(), buffer.size(), cookie).id, buffer.size()};
  }

  PushId push(ChannelId /*channel*/, SinkId sink, std::uint64_t offset, ConstBuffer bytes,
              Cookie cookie) override {
    return order_.emplace_back(pushes_.emplace(sink, offset, bytes, cookie).id);
  }

  void close_sink(SinkId sink) override {
    if (sinks_.find(sink) != nullptr) sinks_.erase(sink);
  }

  void cancel_push(PushId push) override {
    if (pushes_.find(push) != nullptr) pushes_.erase(push);
  }

  std::size_t poll() override {
    std::size_t work = 0;
    if (size_ != 0) {
      // The listener writes more while it reads these.
      written_.swap(read_);
      listener_.deliver(the_channel, Bytes(read_).first(std::exchange(size_, 0)));
      ++work;
    }
    for (std::size_t copied = 0; !order_.empty() && copied < copy_per_poll; ++work) copied += copy_some();
    return work;
  }

  Instant prepare_sleep(std::vector<int>& /*descriptors*/) override {
    return size_ == 0 && order_.empty() ? never : Instant{};
  }

  [[nodiscard]] bool drained() const override { return true; }

 private:
  static constexpr ChannelId the_channel{std::uint64_t{1} << 32U};

  struct OpenSink {
    std::byte* data;
    std::size_t missing;
    Cookie cookie;
  };

  struct Push {
    SinkId sink;
    std::uint64_t offset;
    ConstBuffer bytes;
    Cookie cookie;
  };

  std::size_t copy_some() {
    const PushId id = order_.front();
    Push* const push = pushes_.find(id);
    OpenSink* const sink = push == nullptr ? nullptr : sinks_.find(push->sink);
    if (sink == nullptr) {
      order_.pop_front();
      cancel_push(id);
      return 0;
    }
    const std::size_t size = std::min(push->bytes.size(), copy_per_poll);
    std::memmove(sink->data + push->offset, push->bytes.data(), size);
    push->offset += size;
    push->bytes.remove_prefix(size);
    sink->missing -= size;
    if (push->bytes.size() != 0) return size;

    const Push finished = *push;
    const OpenSink target = *sink;
    pushes_.erase(id);
    if (target.missing == 0) {
      sinks_.erase(finished.sink);
      listener_.filled(target.cookie);
    }
    listener_.pushed(finished.cookie);
    return size;
  }

  EndpointId self_;
  ChannelListener& listener_;
  std::vector<std::byte> written_;
  std::vector<std::byte> read_;
  std::size_t size_ = 0;
  SlotTable<SinkId, OpenSink> sinks_;
  SlotTable<PushId, Push> pushes_;
  std::deque<PushId> order_;
};

}  // namespace

std::unique_ptr<Route> make_self_route(EndpointId self, ChannelListener& listener) {
  return std::make_unique<SelfRoute>(self, listener);
}

}  // namespace sluice::client
