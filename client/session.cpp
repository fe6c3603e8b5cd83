#include "client/session.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "core/log.hpp"

namespace sluice::client {
namespace {

using std::chrono::microseconds;

// Standing in, the assist waits this long for more work, and then sleeps; or works this long, and then
// sees to other endpoints.
constexpr Duration stand_in_spin = microseconds(30);
constexpr Duration stand_in_turn = microseconds(250);

}  // namespace

Session::Session(const Settings& settings)
    : exchange_(settings.matching),
      routes_(std::in_place, settings, exchange_),
      locator_(routes_->home().locator()),
      self_(exchange_.connect_self(locator_)),
      timeout_(settings.matching.timeout),
      embedded_(settings.socket.empty()) {
  exchange_.tend(Clock::now(), false);
  assist_.add(*this);
}

std::size_t Session::tend(Instant now) {
  const bool calling = attention_.load(std::memory_order_relaxed) == Attention::given;
  exchange_.tend(now, calling || sleepers_ != 0 || armed_);
  std::size_t work = routes_->tend();
  const Errc failure = routes_->home().failure();
  if (failure != Errc::ok && !exchange_.settled()) exchange_.halt(failure);
  work += exchange_.advance();
  if (work != 0) idler_.worked();
  return work;
}

[[gnu::noinline]] void Session::catch_up() { progress(); }

std::size_t Session::attend() {
  if (std::exchange(keep_away_, false) || !routes_) return 0;
  const Attention before = attention_.exchange(Attention::given, std::memory_order_relaxed);
  if (before == Attention::replaced) assist_.ring();
  const Instant now = Clock::now();
  const std::size_t work = tend(now);
  const Duration wait_before = patience_.ask_after();
  patience_.tended(
      now, {.crowded = idler_.core_is_crowded(),
            .holds_frames = embedded_ && exchange_.ways()[raw(matching::WayKind::engine)].channels != 0,
            .needs_assist = before != Attention::given || exchange_.has_lasting_work()});
  // With several endpoints only the assist sets the alarm, which may now be too far off.
  if (!assist_.postpone(patience_.ask_at()) && patience_.ask_after() < wait_before) assist_.ring();
  return work;
}

std::size_t Session::tend_if_due(Instant now) { return patience_.tending_is_due(now) ? attend() : 0; }

void Session::hand_over() {
  if (attention_.exchange(Attention::handed, std::memory_order_relaxed) != Attention::handed) assist_.ring();
}

bool Session::relieved() const { return attention_.load(std::memory_order_relaxed) != Attention::replaced; }

std::optional<Instant> Session::attended(Instant now) {
  Attention seen = attention_.load(std::memory_order_relaxed);
  if (seen == Attention::handed || seen == Attention::replaced) return std::nullopt;
  const Instant ask_at = patience_.ask_at();
  if (now < ask_at) return ask_at;
  if (seen == Attention::given) {
    attention_.compare_exchange_strong(seen, Attention::asked, std::memory_order_relaxed);
    answer_by_ = now + patience_.time_to_answer();
  }
  if (now < answer_by_) return answer_by_;
  // A thread that waits for the core is there, however long that takes.
  if (yielding_.load(std::memory_order_relaxed) != 0) return now + patience_.ask_after();
  return std::nullopt;
}

std::optional<Instant> Session::stand_in(std::vector<int>& descriptors) {
  if (!lock_.try_lock()) return std::nullopt;
  std::optional<Instant> wake;
  if (attention_.load(std::memory_order_relaxed) != Attention::given) {
    attention_.store(Attention::replaced, std::memory_order_relaxed);
    const Instant began = Clock::now();
    const std::uint64_t events = exchange_.events();
    Instant now = began;
    Instant busy_until = tend(now) != 0 ? now + stand_in_spin : now;
    while (now < busy_until && now - began < stand_in_turn && !(watched_ && exchange_.events() != events)) {
      const bool worked = pass() != 0;
      now = Clock::now();
      if (worked) busy_until = now + stand_in_spin;
    }
    wake = now < busy_until ? now : std::min(routes_->prepare_sleep(descriptors), exchange_.next_deadline());
  }
  release();
  return wake;
}

void Session::notify() {
  if (exchange_.events() == events_watched_) return;
  watched_ = false;
  if (sleepers_ != 0) {
    wakeups_.fetch_add(1, std::memory_order_relaxed);
    syscall(SYS_futex, &wakeups_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
  if (std::exchange(armed_, false)) {
    signal_->raise();
    raised_ = true;
  }
}

Duration Session::yield() {
  Idler idler = idler_;
  yielding_.fetch_add(1, std::memory_order_relaxed);
  release();
  const Duration idle_for = idler.yield();
  lock_.lock();
  yielding_.fetch_sub(1, std::memory_order_relaxed);
  idler_ = idler;
  return tend_if_due(Clock::now()) != 0 ? Duration::zero() : idle_for;
}

void Session::sleep(Deadline limit) {
  if (watched_) notify();
  watched_ = true;
  events_watched_ = exchange_.events();
  ++sleepers_;
  const std::uint32_t seen = wakeups_.load(std::memory_order_relaxed);
  attention_.store(Attention::handed, std::memory_order_relaxed);
  lock_.unlock();
  assist_.ring();
  const timespec length = to_timespec(limit - Clock::now());
  syscall(SYS_futex, &wakeups_, FUTEX_WAIT_PRIVATE, seen, limit == never ? nullptr : &length);
  lock_.lock();
  --sleepers_;
  idler_.worked();
}

int Session::descriptor() {
  if (!signal_) signal_.emplace();
  return signal_->descriptor();
}

bool Session::arm() {
  descriptor();
  if (watched_) notify();
  if (std::exchange(raised_, false)) signal_->lower();
  const bool quiet = std::exchange(events_at_arm_, exchange_.events()) == exchange_.events();
  if (!quiet || !exchange_.completions().empty()) return false;
  armed_ = watched_ = keep_away_ = true;
  events_watched_ = exchange_.events();
  hand_over();
  return true;
}

HomeRoute& Session::home() {
  if (exchange_.halted() != Errc::ok) fail(exchange_.halted(), "{}", describe(exchange_.halted()));
  routes_->stir_home();
  return routes_->home();
}

Cookie Session::new_question() { return Cookie{++questions_}; }

matching::Inlet::Answer Session::await_answer(Cookie question) {
  std::optional<matching::Inlet::Answer> answer;
  wait(never, [&] {
    if (!answer) answer = exchange_.inlet(matching::WayKind::engine).take_answer(question);
    return answer || exchange_.halted() != Errc::ok;
  });
  return answer.value_or(matching::Inlet::Answer{.error = exchange_.halted()});
}

Statistics Session::statistics() const {
  if (!routes_) return final_statistics_;
  Statistics statistics;
  exchange_.report(statistics);
  routes_->home().report(statistics);
  return statistics;
}

bool Session::drain(Deadline limit) {
  const Call call(*this);
  if (exchange_.halted() != Errc::endpoint_closed) exchange_.close();
  const auto finished = [&] { return exchange_.settled() && exchange_.advance() == 0 && routes_->drained(); };
  // Draining is not an event, so the sleeps are short.
  while (!wait(after(2 * spin_before_sleep), finished)) {
    if (Clock::now() >= limit) return false;
  }
  return true;
}

void Session::process_exits(Deadline limit) {
  // The lock stays taken if this is a signal handler that interrupted a call.
  const Deadline lock_limit = after(std::chrono::milliseconds(200));
  while (!lock_.try_lock()) {
    if (Clock::now() >= lock_limit) return;
    std::this_thread::yield();
  }
  lock_.unlock();
  if (!drain(limit)) log::warn("exiting, though some messages have not been delivered");
}

Errc Session::close() {
  const std::lock_guard once(closing_);
  if (!routes_) return close_result_;
  if (!drain(after(2 * default_timeout))) {
    log::warn("closing waits for a live peer to take the messages that were sent to it");
    drain(never);
  }
  assist_.remove(*this);

  const Call call(*this);
  close_result_ = exchange_.drain_error() != Errc::ok ? exchange_.drain_error() : routes_->drain_error();
  if (close_result_ != Errc::ok) log::warn("some messages may not have arrived: {}", describe(close_result_));
  exchange_.withdraw_all();
  final_statistics_ = statistics();
  log_counts();
  routes_.reset();
  return close_result_;
}

void Session::log_counts() const {
  const Statistics& counts = final_statistics_;
  const auto text = [](const Traffic& traffic) {
    return fmt::format("sent {} messages ({} bytes), received {} ({} bytes), {} accesses",
                       traffic.messages_sent, traffic.bytes_sent, traffic.messages_received,
                       traffic.bytes_received, traffic.accesses);
  };
  const std::string engine = counts.attached ? "daemon" : "embedded";
  const std::string frames =
      counts.attached ? ""
                      : fmt::format("; frames: sent {}, received {}, retransmitted {}", counts.frames_sent,
                                    counts.frames_received, counts.frames_retransmitted);
  log::info("endpoint closed; self: {}; shm: {}; {}: {}{}", text(counts.self), text(counts.same_host), engine,
            text(counts.engine), frames);
}

}  // namespace sluice::client
