#include "node/embedded/embedded_route.hpp"

#include <optional>

#include "core/error.hpp"
#include "dataplane/engine.hpp"
#include "ipc/allocations.hpp"
#include "node/embedded/coalescer.hpp"
#include "node/embedded/lookup_port.hpp"
#include "node/embedded/poll_pace.hpp"

namespace sluice::node {
namespace {

std::vector<hw::Driver*> drivers_of(const hw::Rails& rails) {
  std::vector<hw::Driver*> drivers;
  drivers.reserve(rails.size());
  for (const auto& rail : rails) drivers.push_back(rail.get());
  return drivers;
}

bool polls_by_system_call(const hw::Rails& rails) {
  return std::ranges::all_of(rails, [](const auto& rail) { return rail->info().driver == "udp"; });
}

class EmbeddedRoute final : public HomeRoute {
 public:
  EmbeddedRoute(Surroundings world, ChannelListener& listener)
      : rails_(std::move(world.rails)),
        clock_(world.clock),
        engine_(world.engine, drivers_of(rails_)),
        handshaker_(world.engine, drivers_of(rails_)),
        port_(engine_.attach(world.id, world.secret, listener)),
        locator_(engine_.locator(port_)),
        port_chosen_(world.port_chosen),
        key_watch_(std::move(world.key_watch)) {
    if (world.watcher != nullptr) *world.watcher = &engine_;
  }
  EmbeddedRoute(const EmbeddedRoute&) = delete;
  EmbeddedRoute& operator=(const EmbeddedRoute&) = delete;
  EmbeddedRoute(EmbeddedRoute&&) = delete;
  EmbeddedRoute& operator=(EmbeddedRoute&&) = delete;

  ~EmbeddedRoute() override {
    engine_.detach(port_, Errc::peer_closed);
    engine_.flush(clock_());
    engine_.shut_down();
    negotiate(clock_());
  }

  [[nodiscard]] RouteLimits limits() const override {
    return {.eager_bytes = 16 << 10, .head_bytes = 4 << 10};
  }
  [[nodiscard]] std::string carrier(ChannelId channel) const override {
    return std::string(engine_.carrier(channel));
  }

  ChannelId open(const Locator& peer) override { return engine_.open(port_, peer); }
  void close(ChannelId channel, Errc cause) override { engine_.close(channel, cause); }
  std::byte* reserve(ChannelId channel, std::size_t size) override { return engine_.reserve(channel, size); }

  void commit(ChannelId channel, std::size_t size) override {
    engine_.commit(channel, size);
    pace_.stir();
    if (polling_ || !coalescer_.add(channel, size)) return;
    engine_.flush(clock_());
    coalescer_.sent();
  }

  void commit_more(ChannelId channel, std::size_t size) override {
    engine_.commit(channel, size);
    pace_.stir();
    if (!polling_) coalescer_.hold(size);
  }

  Sink open_sink(ChannelId channel, Buffer buffer, Cookie cookie) override {
    return {engine_.open_sink(channel, {buffer.data(), buffer.size()}, cookie), buffer.size()};
  }
  PushId push(ChannelId channel, SinkId sink, std::uint64_t offset, ConstBuffer bytes,
              Cookie cookie) override {
    pace_.stir();
    return engine_.push(channel, sink, offset, {bytes.data(), bytes.size()}, cookie);
  }
  void close_sink(SinkId sink) override { engine_.close_sink(sink); }
  void cancel_push(PushId push) override { engine_.cancel_push(push); }

  std::size_t poll() override {
    const Instant now = clock_();
    if (paced_ && !pace_.due(now)) return 0;
    // Before the engine looks for frames, which may cost a system call.
    if (coalescer_.holding()) engine_.flush(now);
    coalescer_.polled(now);
    polling_ = true;
    std::size_t work = engine_.poll(now);
    if (!engine_.questions().empty()) [[unlikely]] {
      work += negotiate(now);
    }
    polling_ = false;
    if (work != 0) pace_.stir();
    return work;
  }

  std::size_t tend() override {
    const Instant now = clock_();
    if (key_watch_.refresh(now)) handshaker_.rekey(key_watch_.keys());
    if (lookup_port_) lookup_port_->receive(handshaker_, now);
    if (now >= handshaker_.next_deadline()) handshaker_.expire(now);
    polling_ = true;
    const std::size_t work = negotiate(now);
    polling_ = false;
    return work;
  }

  Instant prepare_sleep(std::vector<int>& descriptors) override {
    pace_.stir();
    if (lookup_port_ && lookup_port_->descriptor() >= 0) descriptors.push_back(lookup_port_->descriptor());
    return std::min({engine_.prepare_sleep(clock_(), descriptors), handshaker_.next_deadline(),
                     key_watch_.next_deadline()});
  }

  [[nodiscard]] bool drained() const override { return engine_.drained(); }
  [[nodiscard]] Errc drain_error() const override { return engine_.drain_error(); }
  [[nodiscard]] const Locator& locator() const override { return locator_; }

  void publish(std::string_view name, std::string_view token, Cookie cookie) override {
    if (!port_chosen_ && locator_.port != default_port && !lookup_port_) lookup_port_.emplace(locator_.ip);
    engine_.publish(port_, name, token, cookie);
  }
  void unpublish(std::string_view name) override { engine_.unpublish(port_, name); }
  void lookup(NetAddress node, std::string_view name, std::string_view token, Duration patience,
              Cookie cookie) override {
    engine_.lookup(port_, node, name, token, patience, cookie);
  }

  Memory allocate(std::size_t size) override {
    struct Pinned {
      Memory memory;
      std::shared_ptr<void> promise;  // ends first
    };
    Memory memory = allocations_->allocate(size);
    std::shared_ptr<void> promise = engine_.keep_pinned({memory.data(), size});
    if (promise == nullptr) return memory;
    return {{std::make_shared<Pinned>(Pinned{memory, std::move(promise)}), memory.data()}, size};
  }
  std::shared_ptr<void> keep_pinned(Bytes bytes) override { return engine_.keep_pinned(bytes); }
  [[nodiscard]] std::optional<Backing> backing(Bytes bytes) const override {
    return allocations_->find(bytes);
  }

  void report(Statistics& statistics) const override {
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
      const dataplane::FrameCounters& counters = engine_.counters(static_cast<dataplane::RailIndex>(rail));
      statistics.frames_sent += counters.tx_frames.get();
      statistics.frames_received += counters.rx_frames.get();
      statistics.frames_retransmitted += counters.retransmitted_frames.get();
    }
  }

 private:
  // Carries questions to the handshaker and its decisions back, until neither has more to say.
  std::size_t negotiate(Instant now) {
    std::size_t work = 0;
    while (!engine_.questions().empty() || !handshaker_.decisions().empty()) {
      for (const dataplane::Question& question : engine_.questions()) handshaker_.handle(question, now);
      engine_.questions().clear();
      for (const dataplane::Decision& decision : handshaker_.decisions()) {
        const auto* const frame = std::get_if<dataplane::ControlFrame>(&decision);
        if (frame != nullptr && frame->rail == LookupPort::rail) {
          lookup_port_->send(*frame);
        } else {
          engine_.apply(decision, now);
        }
        ++work;
      }
      handshaker_.decisions().clear();
    }
    return work;
  }

  hw::Rails rails_;
  Instant (*clock_)();
  dataplane::Engine engine_;
  dataplane::Handshaker handshaker_;
  dataplane::PortId port_;
  Locator locator_;
  bool port_chosen_;
  dataplane::KeyWatch key_watch_;
  std::optional<LookupPort> lookup_port_;
  std::shared_ptr<ipc::Allocations> allocations_ = std::make_shared<ipc::Allocations>();

  bool polling_ = false;  // the engine sends at the end of its pass, and must not in the middle
  Coalescer coalescer_{clock_};
  bool paced_ = polls_by_system_call(rails_);
  PollPace pace_;
};

}  // namespace

std::unique_ptr<HomeRoute> make_embedded_route(const EmbeddedSettings& settings, ChannelListener& listener) {
  const dataplane::KeyWatch key_watch(settings.key_file);
  return make_embedded_route(Surroundings{.rails = hw::open_rails(settings.rails, settings.ports),
                                          .clock = Clock::now,
                                          .engine = {.incarnation = Incarnation{random_id()},
                                                     .seed = random_secret(),
                                                     .timeout = settings.timeout,
                                                     .keys = key_watch.keys()},
                                          .id = EndpointId{random_id()},
                                          .secret = random_secret(),
                                          .port_chosen = settings.port_chosen,
                                          .key_watch = key_watch},
                             listener);
}

std::unique_ptr<HomeRoute> make_embedded_route(Surroundings surroundings, ChannelListener& listener) {
  return std::make_unique<EmbeddedRoute>(std::move(surroundings), listener);
}

}  // namespace sluice::node
