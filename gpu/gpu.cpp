#include "gpu/gpu.hpp"

#include "gpu/pushes.hpp"
#include "gpu/sinks.hpp"

namespace sluice::gpu {
namespace {

// For a sleeper: while the GPU copies, and while a channel has no room for a record.
constexpr Duration copy_interval = std::chrono::microseconds(50);
constexpr Duration retry_interval = std::chrono::milliseconds(1);

// Far more than a peer that keeps to its window can be owed.
constexpr std::size_t max_unsent_bytes = 64 << 10;

bool copy_and_wait(const Buffer& to, const ConstBuffer& from) {
  return attempt([&] {
    Context* const source = from.on_device() ? &Context::of(from) : nullptr;
    (to.on_device() ? Context::of(to) : *source).copy(to.data(), from.data(), to.size());
  });
}

}  // namespace

void check(ConstBuffer buffer) {
  while (buffer.on_device() && buffer.size() != 0) {
    const ConstBuffer run = buffer.first_run(buffer.size());
    Context::of(run);
    buffer.remove_prefix(run.size());
  }
}

void enable_copies() { set_device_copy(copy_and_wait); }

class Staging::RouteStager final : public Stager {
 public:
  explicit RouteStager(Passage passage) : passage_(std::move(passage)) {}

  Sink open_sink(ChannelId channel, Buffer buffer, Cookie cookie) override {
    return buffer.on_device() ? sinks_.open(channel, buffer, cookie)
                              : passage_.route.open_sink(channel, buffer, cookie);
  }

  PushId push(ChannelId channel, SinkId sink, std::uint64_t offset, ConstBuffer bytes,
              Cookie cookie) override {
    const bool to_device = passage_.reach == Reach::host && (raw(sink) & device_mark) != 0;
    if (to_device) sink = SinkId{raw(sink) & ~device_mark};
    if (!bytes.on_device()) return passage_.route.push(channel, sink, offset, bytes, cookie);
    return PushId{raw(pushes_.begin(channel, sink, to_device, offset, bytes, cookie)) | device_mark};
  }

  void close_sink(SinkId sink) override {
    if (!sinks_.close(sink)) passage_.route.close_sink(sink);
  }

  void cancel_push(PushId push) override {
    (raw(push) & device_mark) != 0 ? pushes_.cancel(PushId{raw(push) & ~device_mark})
                                   : passage_.route.cancel_push(push);
  }

  void route_filled(Cookie sink) override { sinks_.route_filled(sink); }
  void route_pushed(Cookie push) override { pushes_.route_pushed(push); }

  bool hear(ChannelId channel, RecordHeader header, Bytes body) override {
    const auto unsent = passage_.unsent.find(channel);
    if (passage_.reach != Reach::host ||
        (unsent != passage_.unsent.end() && unsent->second.size() > max_unsent_bytes))
      return false;
    const auto handle = [&](auto& handler, auto record) {
      return take(body, record) && handler.on(channel, record);
    };
    if (header.kind() == RecordKind::lend) return handle(sinks_, record::Lend{});
    return header.kind() == RecordKind::vouch ? handle(sinks_, record::Vouch{})
                                              : handle(pushes_, record::GiveBack{});
  }

  void forget(ChannelId channel) override {
    sinks_.forget(channel);
    pushes_.forget(channel);
    passage_.unsent.erase(channel);
  }

  std::size_t poll() {
    std::size_t work = sinks_.poll();
    work += pushes_.poll();
    absl::erase_if(passage_.unsent, [&](auto& entry) {
      work += entry.second.send(passage_.route, entry.first) ? 1 : 0;
      return entry.second.empty();
    });
    return work;
  }

  [[nodiscard]] bool copying() const { return !sinks_.idle() || !pushes_.idle(); }
  [[nodiscard]] bool busy() const { return copying() || !passage_.unsent.empty(); }

 private:
  Passage passage_;
  Sinks sinks_{passage_};
  Pushes pushes_{passage_};
};

Staging::Staging() { enable_copies(); }

Staging::~Staging() = default;

Stager& Staging::add(Carrier& route, Stager::Listener& listener, Reach reach) {
  return *stagers_.emplace_back(std::make_unique<RouteStager>(Passage{route, listener, reach, busy_}));
}

std::size_t Staging::poll_all() {
  std::size_t work = 0;
  for (const auto& stager : stagers_) work += stager->poll();
  busy_ = std::ranges::any_of(stagers_, &RouteStager::busy);
  return work;
}

Instant Staging::next_poll() const {
  if (!busy_) return never;
  return Clock::now() +
         (std::ranges::any_of(stagers_, &RouteStager::copying) ? copy_interval : retry_interval);
}

}  // namespace sluice::gpu
