#include "node/poller.hpp"

#include <malloc.h>

namespace sluice::node {
namespace {

using namespace std::chrono_literals;

// Waking costs tens of microseconds, so an idle thread first polls for a while.
constexpr Duration patience_alone = 2ms;
constexpr Duration patience_sharing = 200us;

constexpr Duration drain_time = 1s;
constexpr Duration retry_interval = 1ms;
constexpr Duration shrink_delay = 1s;
constexpr std::size_t orders_per_pass = 64;

}  // namespace

Poller::Poller(const dataplane::EngineConfig& config, std::span<hw::Driver* const> rails, Station* station,
               bool spins)
    : engine_(config, rails, station == nullptr ? nullptr : station->local()),
      roster_(engine_, reports_, doorbells_),
      station_(station),
      spins_(spins) {}

void Poller::run() {
  Instant now = Clock::now();
  for (running_ = true; running_;) {
    counters_.polls.add();
    if (pass(now) == 0) {
      if (!vigil_.holds(now)) rest(now);
      now = Clock::now();
      continue;
    }
    idler_.worked();
    const Instant start = std::exchange(now, Clock::now());
    counters_.busy_polls.add();
    counters_.busy_time.record(now - start);
    counters_.longest.record(now - start, now);
    if (!roster_.take_news()) continue;
    vigil_.clients_were_answered();
    if (idler_.core_is_shared() && !idler_.core_is_hogged(now)) {
      idler_.yield();
      now = Clock::now();
    }
  }
}

std::size_t Poller::catch_up() {
  std::size_t work = take_orders(Clock::now());
  work += roster_.settle_all();
  forward_questions();
  work += reports_.flushed() ? 0 : 1;
  reports_.flush();
  return work;
}

// Memory that clients made it take goes back to the system a little after they, or their peers, have left.
void Poller::shrink(Instant now) {
  const std::uint64_t channels = engine_.counters().channels.get();
  const bool fewer = channels < std::exchange(channels_, channels);
  if (roster_.take_departures() || fewer) shrink_at_ = std::min(shrink_at_, now + shrink_delay);
  if (now < shrink_at_) return;
  shrink_at_ = never;
  engine_.drop_spares();
  malloc_trim(0);
}

void Poller::rest(Instant now) {
  shrink(now);
  if (idler_.core_is_hogged(now)) return sleep();
  if (!idler_.due()) return;
  // A look at everyone costs less than the turn that a yield gives away.
  if (!reports_.backed_up() && roster_.serve_quiet() != 0) return;
  const Duration idle = idler_.yield();
  if (!spins_ && idle > (idler_.core_is_shared() ? patience_sharing : patience_alone)) sleep();
}

std::size_t Poller::pass(Instant now) {
  std::size_t work = take_orders(now);
  // Commands can raise questions, so they wait while the management thread is behind.
  if (const std::size_t commands = reports_.backed_up() ? 0 : roster_.serve(); commands != 0) {
    work += commands + engine_.flush(now);
    vigil_.clients_spoke(now);
  }
  work += engine_.poll(now);
  work += roster_.settle();
  if (station_ != nullptr) work += station_->take_work();
  forward_questions();
  if (phase_ == Phase::draining && (engine_.drained() || now >= drain_deadline_)) [[unlikely]] {
    engine_.shut_down();
    forward_questions();
    reports_.post(report::Drained{});
    phase_ = Phase::drained;
  }
  reports_.flush();
  return work;
}

std::size_t Poller::take_orders(Instant now) {
  std::size_t count = 0;
  for (; count < orders_per_pass; ++count) {
    const std::optional<Order> next = orders_.take();
    if (!next) break;
    std::visit([&](const auto& order) { obey(order, now); }, *next);
  }
  return count;
}

void Poller::obey(const order::Survey& order, Instant /*now*/) {
  *order.paths = engine_.report_paths();
  reports_.post(report::Surveyed{});
}

void Poller::obey(const order::Drain& /*order*/, Instant now) {
  roster_.detach_all();
  phase_ = Phase::draining;
  drain_deadline_ = now + drain_time;
}

void Poller::forward_questions() {
  for (const dataplane::Question& question : engine_.questions()) {
    // Frames from the network may take only the room that is free, so a flood of them stalls no client.
    if (std::holds_alternative<dataplane::ControlFrame>(question) && reports_.crowded()) continue;
    reports_.post(question);
  }
  engine_.questions().clear();
}

void Poller::sleep() {
  orders_.reset();
  const Instant now = Clock::now();
  if (take_orders(now) != 0 || !roster_.prepare_sleep()) return;

  descriptors_.assign({doorbells_.descriptor(), orders_.descriptor()});
  Instant until = engine_.prepare_sleep(now, descriptors_);
  if (!reports_.flushed() || !engine_.questions().empty() || phase_ == Phase::draining) {
    until = std::min(until, now + retry_interval);
  }
  until = std::min(until, shrink_at_);
  if (until <= now) return;
  if (station_ != nullptr) {
    if (!station_->prepare_sleep()) return;
    descriptors_.push_back(station_->descriptor());
  }
  waits_.clear();
  for (const int descriptor : descriptors_) waits_.push_back({descriptor, POLLIN, 0});
  const timespec limit = to_timespec(until - now);
  counters_.sleeps.add();
  if (ppoll(waits_.data(), waits_.size(), &limit, nullptr) > 0 && waits_.front().revents != 0) {
    for (const epoll_event& rung : doorbells_.wait({})) roster_.answer_doorbell(ClientId{rung.data.u64});
  }
}

}  // namespace sluice::node
