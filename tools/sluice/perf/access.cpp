#include "tools/sluice/perf/access.hpp"

#include <algorithm>
#include <cstring>

#include "tools/sluice/perf/stop.hpp"

namespace sluice::perf {
namespace {

constexpr int turns_between_clock_reads = 16;
constexpr std::uint64_t operations_between_polls = 1024;

constexpr std::uint32_t narrow_one = 1;
constexpr std::uint64_t wide_one = 1;

template <class Word>
bool holds(const std::byte* bytes, std::uint64_t count) {
  Word word{};
  std::memcpy(&word, bytes, sizeof word);
  return word == static_cast<Word>(count);
}

bool holds_count(const Buffer& word, std::uint64_t count) {
  return word.size() == sizeof wide_one ? holds<std::uint64_t>(word.data(), count)
                                        : holds<std::uint32_t>(word.data(), count);
}

}  // namespace

AccessTrial::AccessTrial(const Link& link, const Plan& plan)
    : plan_(plan),
      exchange_(link, plan, plan.window),
      target_{link.peer, Key{plan.seed}},
      add_one_(plan.size == sizeof wide_one ? Update{Op::add, Number::u64, bytes_of(wide_one)}
                                            : Update{Op::add, Number::u32, bytes_of(narrow_one)}),
      busy_(plan.window) {}

void AccessTrial::run(Course& course) {
  // A verified put is two round trips.
  plan_.window == 1 && (plan_.access != Access::put || plan_.verify == 0) ? one_at_a_time(course)
                                                                          : stream(course);
  finish(course);
}

void AccessTrial::one_at_a_time(Course& course) {
  Clock::time_point answered = Clock::now();
  do {
    begin();
    while (completed_ != begun_) collect();
    const Clock::time_point asked = std::exchange(answered, Clock::now());
    course.round_trips.record(answered - asked);
  } while (course.goes_on(answered, completed_));
}

void AccessTrial::stream(Course& course) {
  do {
    for (int turn = 0; turn < turns_between_clock_reads; ++turn) {
      const std::uint64_t limit = begun_ + operations_between_polls;
      while (begun_ < limit && busy_[next_slot_] == 0) begin();
      collect();
    }
  } while (course.goes_on(Clock::now(), completed_));
  while (completed_ != begun_) collect();
}

void AccessTrial::begin() {
  const std::uint64_t sequence = begun_++;
  const std::size_t slot = std::exchange(next_slot_, next_slot_ + 1 == plan_.window ? 0 : next_slot_ + 1);
  const Buffer& bytes = exchange_.slot(slot);
  busy_[slot] = 1;
  if (plan_.access == Access::put) {
    exchange_.prepare(sequence, bytes);
    target_.offset = exchange_.offset_of(slot);
    exchange_.post_put(context_of(sequence, slot), target_, bytes);
  } else if (plan_.access == Access::get) {
    read(slot, slot);
  } else {
    add_one_.result = bytes;
    exchange_.post_accumulate(context_of(sequence, slot), target_, add_one_);
  }
}

// Gets a slot that should hold the pattern of `sequence`, into a buffer that does not.
void AccessTrial::read(std::uint64_t sequence, std::size_t slot) {
  exchange_.prepare(sequence + 1, exchange_.slot(slot));
  target_.offset = exchange_.offset_of(slot);
  exchange_.post_get(context_of(sequence, slot), target_, exchange_.slot(slot));
}

void AccessTrial::collect() {
  exchange_.poll([this](const Completion& completion) {
    const auto [sequence, slot] = parts_of(completion.context);
    if (completion.kind == Completion::Kind::atomic) {
      if (!holds_count(exchange_.slot(slot), sequence)) ++wrong_;
    } else if (completion.kind == Completion::Kind::get) {
      if (!exchange_.matches(sequence, exchange_.slot(slot))) ++wrong_;
    } else if (plan_.verify != 0) {
      read(sequence, slot);
      return true;
    }
    busy_[slot] = 0;
    ++completed_;
    return true;
  });
}

void AccessTrial::finish(Course& course) {
  exchange_.post_receive({}, tally_tag, bytes_of(tally_));
  exchange_.send(data_tag, {}, {.immediate = completed_});
  for (bool told = false; !told;) {
    exchange_.poll([&](const Completion&) { return told = true; });
  }
  course.messages = completed_;
  course.errors = wrong_ + tally_.errors;
}

AccessService::AccessService(const Link& link, const Plan& plan)
    : link_(link), plan_(plan), exchange_(link, plan, plan.window) {
  if (plan.access == Access::atomic) std::fill_n(exchange_.slot(0).data(), plan.size, std::byte{0});
  if (plan.access == Access::get) {
    for (std::size_t slot = 0; slot < plan.window; ++slot) exchange_.prepare(slot, exchange_.slot(slot));
  }
  region_ = link.endpoint.expose(exchange_.memory(), {.key = Key{plan.seed}});
}

Tally AccessService::run(Course& /*course*/) {
  exchange_.send(verdict_tag, {});
  const std::uint64_t operations = await_end_mark();
  const Tally tally{.messages = operations, .errors = count_wrong(operations), .last = 1};
  exchange_.send(tally_tag, bytes_of(tally));
  return tally;
}

// Polling would only take the core from a daemon that serves the region itself.
std::uint64_t AccessService::await_end_mark() {
  const bool sleeps = link_.endpoint.statistics().attached && plan_.ordinary_memory == 0;
  Request mark = link_.endpoint.receive(link_.peer, data_tag, {});
  for (std::uint8_t polls = 0; !mark.wait_until(sleeps ? after(nap) : Deadline::min());) {
    StopSignal::heed();
    if ((sleeps || ++polls == 0) && link_.chore) link_.chore();
  }
  const Status status = mark.wait();
  if (!status.ok()) lost(status.error);
  return status.immediate.value_or(0);
}

// The client has read back what it put, which would not show bytes that went to the wrong place both ways.
std::uint64_t AccessService::count_wrong(std::uint64_t operations) const {
  if (plan_.access == Access::atomic) return holds_count(exchange_.slot(0), operations) ? 0 : 1;
  if (plan_.access == Access::get) return 0;
  std::uint64_t wrong = 0;
  for (std::uint64_t sequence = operations - std::min(operations, plan_.window); sequence < operations;
       ++sequence) {
    if (!exchange_.matches(sequence, exchange_.slot(sequence % plan_.window))) ++wrong;
  }
  return wrong;
}

}  // namespace sluice::perf
