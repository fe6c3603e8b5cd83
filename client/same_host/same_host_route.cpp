#include "client/same_host/same_host_route.hpp"

#include <algorithm>
#include <bit>

#include "client/same_host/bulk.hpp"
#include "client/same_host/burst.hpp"
#include "client/same_host/switchboard.hpp"
#include "client/same_host/visits.hpp"

namespace sluice::client {
namespace same_host {
namespace {

// One link's share of a pass.
constexpr std::size_t entries_per_pass = 64;

// Polling this few idle links costs less than having their peers mark the board.
constexpr std::size_t links_always_polled = 8;

// Every peer can write to the board, so a faulty one could erase the others' marks. A slow sweep of all
// links turns that into a delay.
constexpr Duration sweep_interval = std::chrono::seconds(1);

// Links with recent traffic are polled. The rest are parked: their peers mark the board, and also ring
// the socket's doorbell if this endpoint sleeps.
class SameHostRoute final : public Route, private Switchboard::Owner {
 public:
  SameHostRoute(const Locator& self, ChannelListener& listener)
      : listener_(listener),
        board_(Board::create(self.endpoint)),
        bulk_(listener),
        switchboard_(self, links_, board_, *this) {
    ipc::enable_ring_barriers();
  }
  SameHostRoute(const SameHostRoute&) = delete;
  SameHostRoute& operator=(const SameHostRoute&) = delete;
  SameHostRoute(SameHostRoute&&) = delete;
  SameHostRoute& operator=(SameHostRoute&&) = delete;

  ~SameHostRoute() override {
    if (generation_ != fork_generation()) return;
    burst_.end();
    links_.for_each([&](ChannelId, const Link& link) {
      bulk_.stop_all(link);
      Visits::shut_out(link);
    });
    switchboard_.shut_down();
  }

  [[nodiscard]] RouteLimits limits() const override { return {.eager_bytes = 16 << 10, .head_bytes = 0}; }
  [[nodiscard]] std::string carrier(ChannelId /*channel*/) const override { return "shm"; }

  ChannelId open(const Locator& peer) override {
    Link* const link = switchboard_.open(peer);
    if (link == nullptr) return {};
    adopt(*link);
    return link->id;
  }

  void close(ChannelId channel, Errc cause) override {
    Link& link = links_[channel];
    burst_.end();
    bulk_.stop_all(link);
    Visits::shut_out(link);
    std::erase(polled_, &link);
    switchboard_.close(link, cause);
  }

  std::byte* reserve(ChannelId channel, std::size_t size) override {
    std::byte* const room = burst_.join(channel, size);
    return room != nullptr ? room : reserve_alone(links_[channel], size);
  }

  void commit(ChannelId /*channel*/, std::size_t size) override {
    return burst_.gathering() ? burst_.hold(size) : commit_alone(size);
  }

  Sink open_sink(ChannelId channel, Buffer buffer, Cookie cookie) override {
    Link& link = links_[channel];
    give_chores(link);
    return {bulk_.open_sink(link, {buffer.data(), buffer.size()}, cookie), buffer.size()};
  }

  PushId push(ChannelId channel, SinkId sink, std::uint64_t offset, ConstBuffer bytes,
              Cookie cookie) override {
    Link& link = links_[channel];
    give_chores(link);
    return bulk_.push(link, sink, offset, {bytes.data(), bytes.size()}, cookie);
  }

  void close_sink(SinkId sink) override { bulk_.close_sink(sink); }
  void cancel_push(PushId push) override { bulk_.cancel_push(push); }

  const Exposure* enter(ChannelId channel, Key key) override { return visits_.enter(links_[channel], key); }
  void leave() override { visits_.leave(); }
  void offer(Key key, const Exposure& region, const Backing& backing) override {
    visits_.offer(key, region, backing);
  }
  void withdraw(Key key) override { visits_.withdraw(key); }

  // Most polls find nothing, and what they cost delays the one that will.
  std::size_t poll() override {
    if (burst_.open() || board_.marked() || !ended_.empty()) return serve();
    for (Link* const link : polled_) {
      if (link->has_chores || !link->in.vacant()) return serve();
      link->receiving = false;
    }
    return 0;
  }

  std::size_t tend() override {
    burst_.end();
    const Instant now = Clock::now();
    std::size_t work = switchboard_.check(now) + report_ends();
    // NOLINTNEXTLINE(modernize-loop-convert): the listener may lengthen the list
    for (std::size_t index = 0; index < polled_.size(); ++index) work += preview(*polled_[index]);
    if (now >= next_sweep_) {
      next_sweep_ = now + sweep_interval;
      review_buckets(~std::uint64_t{0} >> (64 - Board::buckets));
      links_.for_each([](ChannelId, Link& link) { Visits::sweep(link); });
    }
    std::size_t count = polled_.size();
    std::erase_if(polled_, [&](Link* link) {
      const bool parked = !std::exchange(link->used, false) && count > links_always_polled && park(*link);
      count -= parked ? 1 : 0;
      return parked;
    });
    return work;
  }

  Instant prepare_sleep(std::vector<int>& descriptors) override {
    burst_.end();
    descriptors.push_back(switchboard_.descriptor());
    std::erase_if(polled_, [&](Link* link) { return park(*link); });
    if (!polled_.empty() || !ended_.empty() || !board_.announce_sleep()) return {};
    return std::min(switchboard_.next_retry(), links_.size() == 0 ? Instant::max() : next_sweep_);
  }

  [[nodiscard]] bool drained() const override { return switchboard_.drained(); }
  [[nodiscard]] Errc drain_error() const override { return switchboard_.drain_error(); }

 private:
  [[gnu::noinline]] std::byte* reserve_alone(Link& link, std::size_t size) {
    std::byte* const room = link.bulk_has_turn ? nullptr : burst_.reserve(link, size);
    if (room == nullptr) [[unlikely]] {
      link.refused = std::max<std::size_t>(size, 1);
      give_chores(link);
    }
    return room;
  }

  [[gnu::noinline]] void commit_alone(std::size_t size) {
    burst_.send(size);
    // What the listener sends is awaited by a peer, and bulk may write to the ring next.
    if (polling_) burst_.end();
  }

  [[gnu::noinline]] std::size_t serve() {
    burst_.end();
    polling_ = true;
    if (board_.marked()) [[unlikely]] {
      review_buckets(board_.take());
    }
    std::size_t work = 0;
    // NOLINTNEXTLINE(modernize-loop-convert): the listener may lengthen the list
    for (std::size_t index = 0; index < polled_.size(); ++index) {
      Link& link = *polled_[index];
      // Looking past a lone record would cost a cache miss before the application has seen it.
      const std::size_t received = receive(link, link.receiving ? entries_per_pass : 1);
      link.receiving = received != 0;
      work += received;
      if (link.has_chores) [[unlikely]] {
        work += do_chores(link);
      }
    }
    if (!ended_.empty()) [[unlikely]] {
      work += report_ends();
    }
    polling_ = false;
    return work;
  }

  void link_accepted(Link& link) override {
    adopt(link);
    listener_.accepted(link.id, link.peer);
  }

  void link_rang(Link& link) override { review(link); }

  void link_ended(Link& link, Errc cause) override {
    if (link.cause != Errc::ok) return;
    link.cause = cause;
    ended_.push_back(link.id);
  }

  void adopt(Link& link) {
    index_limit_ = std::max(index_limit_, index_of(link.id) + 1);
    start_polling(link);
  }

  void start_polling(Link& link) {
    link.used = true;
    if (!std::exchange(link.polled, true)) polled_.push_back(&link);
  }

  void give_chores(Link& link) {
    link.has_chores = true;
    start_polling(link);
  }

  // Asks the peer to say when there is work on the link. False if there is some already.
  bool park(Link& link) {
    if (!link.in.request_wake() || link.out.corrupt() || !bulk_.request_wake(link)) return false;
    if (link.refused != 0 && !link.bulk_has_turn && !link.out.request_wake(link.refused)) return false;
    if (link.peer_tray.waiting(link.in).size() > link.previewed) return false;
    link.polled = false;
    return true;
  }

  // A parked link may have had its wake-up, so it is either polled or parked anew.
  void review(Link& link) {
    if (link.live() && !link.polled && !park(link)) start_polling(link);
  }

  [[gnu::noinline]] void review_buckets(std::uint64_t buckets) {
    for (; buckets != 0; buckets &= buckets - 1) {
      for (std::uint32_t index = std::countr_zero(buckets); index < index_limit_; index += Board::buckets) {
        if (Link* link = links_.find_at(index)) review(*link);
      }
    }
  }

  [[gnu::always_inline]] std::size_t receive(Link& link, std::size_t most) {
    std::size_t count = 0;
    for (; count < most; ++count) {
      const ipc::RingEntry entry = link.in.peek();
      if (!entry) {
        if (link.in.corrupt()) [[unlikely]] {
          link_ended(link, Errc::protocol_violation);
        }
        break;
      }
      if (entry.kind == raw(EntryKind::records)) [[likely]] {
        const std::size_t seen = std::min<std::size_t>(std::exchange(link.previewed, 0), entry.bytes.size());
        listener_.deliver(link.id, entry.bytes.subspan(seen));
      } else if (entry.kind != raw(EntryKind::bulk) || !bulk_.place(link, entry.bytes)) {
        link_ended(link, Errc::protocol_violation);
        break;
      }
      link.used = true;
      if (link.in.pop(entry)) link.wake_peer();
    }
    return count;
  }

  // Delivers the tail of a burst without the sender's help. Too costly to the sender for every poll.
  std::size_t preview(Link& link) {
    const Bytes waiting = link.peer_tray.waiting(link.in);
    if (waiting.size() <= link.previewed) return 0;
    const Bytes fresh = waiting.subspan(link.previewed);
    std::array<std::byte, Tray::capacity> copy;  // NOLINT(*-member-init): only what is copied is read
    copy_bytes(copy.data(), fresh.data(), fresh.size());
    // Pairs with the fence in Burst::publish.
    std::atomic_thread_fence(std::memory_order_acquire);
    if (link.in.peek() || link.in.corrupt()) return 0;
    link.previewed = static_cast<std::uint16_t>(waiting.size());
    link.used = true;
    listener_.deliver(link.id, Bytes(copy).first(fresh.size()));
    return 1;
  }

  [[gnu::noinline]] std::size_t do_chores(Link& link) {
    const std::optional<std::size_t> copied = bulk_.advance(link);
    if (!copied || link.out.corrupt()) link_ended(link, Errc::protocol_violation);
    std::size_t work = copied.value_or(0);
    // Room for a refused record counts as work, so that the caller tries again before it sleeps.
    if (link.refused != 0 && !link.bulk_has_turn && link.out.reserve(link.refused) != nullptr) {
      link.refused = 0;
      ++work;
    }
    link.used |= work != 0;
    link.has_chores = link.refused != 0 || !Bulk::idle(link);
    return work;
  }

  // The peer may have sent on a link that it opened itself, which may not even have been accepted.
  [[gnu::noinline]] std::size_t report_ends() {
    if (ended_.empty()) return 0;
    std::vector<ChannelId> ended = std::exchange(ended_, {});
    switchboard_.gather();
    // A goodbye says more than the hang-up of the same peer's other link.
    std::stable_partition(ended.begin(), ended.end(), [&](ChannelId id) {
      return links_.find(id) != nullptr && links_[id].cause != Errc::peer_died;
    });
    for (const ChannelId id : ended) {
      const Link* const link = links_.find(id);
      if (link == nullptr) continue;
      deliver_all_from(link->peer);
      const Errc cause = link->cause;
      close(id, cause);
      listener_.closed(id, cause);
    }
    return ended.size();
  }

  void deliver_all_from(EndpointId peer) {
    links_.for_each([&](ChannelId, Link& link) {
      if (link.peer != peer || !link.live()) return;
      receive(link, max_ring_capacity / ipc::cache_line);
      preview(link);
      bulk_.settle(link);
    });
  }

  ChannelListener& listener_;
  Board board_;
  bool polling_ = false;
  std::vector<Link*> polled_;
  std::vector<ChannelId> ended_;  // and not yet reported
  Links links_;
  std::uint32_t index_limit_ = 0;  // above every live link's index
  Bulk bulk_;
  Visits visits_{board_, links_};
  Switchboard switchboard_;
  Instant next_sweep_{};
  std::uint32_t generation_ = fork_generation();
  Burst burst_;
};

}  // namespace
}  // namespace same_host

std::unique_ptr<Route> make_same_host_route(const Locator& self, ChannelListener& listener) {
  return std::make_unique<same_host::SameHostRoute>(self, listener);
}

}  // namespace sluice::client
