// What stands behind an Endpoint: its exchange and routes, their lock, and who drives them. The
// application's threads do while they make calls, and the assist thread when they stop.
#pragma once

#include <atomic>
#include <optional>

#include "client/assist.hpp"
#include "client/biased_lock.hpp"
#include "client/patience.hpp"
#include "client/routes.hpp"
#include "core/idler.hpp"

namespace sluice::client {

class Session final : private Assisted {
 public:
  // Holds the lock for one call of the application's.
  class Call {
   public:
    explicit Call(Session& session) : session_(session) { session_.lock_.lock(); }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() { session_.leave(); }

    matching::Exchange* operator->() const { return &session_.exchange_; }

   private:
    Session& session_;
  };

  explicit Session(const Settings& settings);  // throws Error
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() = default;  // close it first

  // These take no lock, or take it themselves.
  [[nodiscard]] const Locator& locator() const { return locator_; }
  [[nodiscard]] Peer self() const { return self_; }
  [[nodiscard]] Duration timeout() const { return timeout_; }
  // A forked child must leave its copy alone: the rings and the peers are its parent's.
  [[nodiscard]] bool inherited() const { return generation_ != fork_generation(); }
  Errc close();

  // The rest need a Call.

  matching::Exchange& exchange() { return exchange_; }

  // One pass. Returns the work done.
  [[gnu::always_inline]] std::size_t progress() {
    if (!routes_) return 0;
    unpolled_ = 0;
    const std::size_t work = pass();
    if (work == 0) return 0;
    idler_.worked();
    return ++busy_passes_ % passes_between_clock_reads == 0 ? work + tend_if_due(Clock::now()) : work;
  }

  // A pass found nothing, and the call is about to return.
  void idle() {
    if (idler_.due_between_calls()) yield();
  }

  // A sender that never polls must still send what is held back, and hear that it should slow down.
  void sent(std::size_t size) {
    unpolled_ += size + message_weight;
    if (unpolled_ >= weight_between_polls) catch_up();
  }

  // Polls, then sleeps, until `done()`. False if `limit` came first.
  template <class Done>
  bool wait(Deadline limit, Done done) {
    while (!done()) {
      const std::size_t work = progress();
      if (done()) break;
      const bool sleepy =
          work == 0 && idler_.due() && (idler_.core_is_hogged(Clock::now()) || yield() > spin_before_sleep);
      if (attention_.load(std::memory_order_relaxed) != Attention::given) attend();
      if (limit != never && (limit == Deadline::min() || Clock::now() >= limit)) return done();
      if (sleepy && !done()) {
        sleep(limit);
      } else if (work != 0) {
        let_others_in();
      }
    }
    return true;
  }

  HomeRoute& home();  // throws Error once closed
  Cookie new_question();
  matching::Inlet::Answer await_answer(Cookie question);

  int descriptor();
  bool arm();
  [[nodiscard]] Statistics statistics() const;

 private:
  enum class Attention : std::uint8_t {
    given,     // the application has called since the assist last asked
    asked,     // and has not yet answered
    handed,    // it has gone to sleep, and the assist should start at once
    replaced,  // the assist stands in
  };

  static constexpr std::uint32_t passes_between_clock_reads = 8;
  static constexpr std::size_t message_weight = 128;
  static constexpr std::size_t weight_between_polls = 128 << 10;
  static constexpr Duration spin_before_sleep = std::chrono::milliseconds(2);

  std::optional<Instant> attended(Instant now) override;
  std::optional<Instant> stand_in(std::vector<int>& descriptors) override;
  [[nodiscard]] bool relieved() const override;
  void process_exits(Deadline limit) override;

  // Leaves every peer. False if `limit` came before all that was sent had been delivered.
  bool drain(Deadline limit);

  std::size_t pass() {
    const std::size_t work = routes_->poll();
    return work + exchange_.advance();
  }

  void leave() {
    if (attention_.load(std::memory_order_relaxed) != Attention::given ||
        (patience_.coasting() && exchange_.has_lasting_work())) [[unlikely]] {
      attend();
    }
    release();
  }

  void release() {
    if (watched_) [[unlikely]] {
      notify();
    }
    lock_.unlock();
  }

  void let_others_in() {
    release();
    lock_.lock();
  }

  void catch_up();
  std::size_t attend();
  std::size_t tend(Instant now);
  std::size_t tend_if_due(Instant now);
  void notify();
  void hand_over();
  Duration yield();
  void sleep(Deadline limit);
  void log_counts() const;

  BiasedLock lock_;
  // Relaxed throughout: it only says who should take the lock next.
  std::atomic<Attention> attention_{Attention::given};
  bool watched_ = false;  // someone sleeps, or the descriptor is armed
  std::uint32_t busy_passes_ = 0;
  std::size_t unpolled_ = 0;
  Idler idler_;
  Patience patience_;
  matching::Exchange exchange_;
  std::optional<Routes> routes_;  // until closed

  std::atomic<std::uint32_t> yielding_{0};
  Instant answer_by_{};  // the assist's own

  std::atomic<std::uint32_t> wakeups_{0};  // a futex
  std::uint32_t sleepers_ = 0;
  std::uint64_t events_watched_ = 0;
  std::uint64_t events_at_arm_ = 0;
  std::optional<Signal> signal_;
  bool armed_ = false;
  bool raised_ = false;
  bool keep_away_ = false;  // this call is about to sleep, so it does not relieve the assist

  std::mutex closing_;
  Errc close_result_ = Errc::ok;
  Statistics final_statistics_;
  std::uint64_t questions_ = 0;
  Locator locator_;
  Peer self_{};
  Duration timeout_;
  bool embedded_;
  std::uint32_t generation_ = fork_generation();
  Assist& assist_ = Assist::of_process();
};

}  // namespace sluice::client
