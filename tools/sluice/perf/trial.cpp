#include <algorithm>
#include <numeric>

#include "tools/sluice/perf/messages.hpp"

namespace sluice::perf {
namespace {

constexpr int turns_between_clock_reads = 16;
constexpr std::uint64_t messages_between_polls = 1024;

// Messages that were due and never left have waited at least until now. Leaving them out would flatter a
// link that cannot keep up.
void record_unsent(Course& course, std::uint64_t sent) {
  const std::uint64_t offered = course.offered();
  const std::uint64_t step = (offered - sent) / 10000 + 1;
  const Clock::time_point now = Clock::now();
  for (std::uint64_t sequence = sent; sequence < offered; sequence += step) {
    course.round_trips.record(now - course.due(sequence), std::min(step, offered - sequence));
  }
}

}  // namespace

// Echoes arrive in a second set of slots.
Trial::Trial(const Link& link, const Plan& plan)
    : plan_(plan), exchange_(link, plan, plan.window * (plan.echo != 0 ? 2 : 1)), free_slots_(plan.window) {
  std::iota(free_slots_.begin(), free_slots_.end(), 0);
  for (std::size_t index = 0; index < tallies_.size(); ++index) expect_tally(index);
}

void Trial::run(Course& course) {
  if (plan_.echo == 0) {
    stream(course);
  } else if (plan_.load == 0) {
    ping_pong(course);
  } else {
    offer_pings(course);
  }
  exchange_.send(data_tag, {}, {.immediate = sent_});
  while (latest_.last == 0) collect();
  const std::uint64_t miscounted = std::max(sent_, latest_.messages) - std::min(sent_, latest_.messages);
  course.messages = latest_.messages;
  course.errors = latest_.errors + wrong_echoes_ + miscounted;
}

void Trial::ping_pong(Course& course) {
  const Buffer ping = exchange_.slot(0);
  const Buffer pong = exchange_.slot(1);
  Clock::time_point answered;
  do {
    const std::uint64_t sequence = sent_++;
    exchange_.prepare(sequence, ping);
    exchange_.post_receive({}, data_tag, pong);
    const Clock::time_point asked = Clock::now();
    const Status echo = round_trip(ping);
    answered = Clock::now();
    course.round_trips.record(answered - asked);
    if (!exchange_.intact(sequence, pong, echo)) ++wrong_echoes_;
  } while (course.goes_on(answered, sent_));
}

Status Trial::round_trip(ConstBuffer ping) {
  int pending = 1;
  if (exchange_.small()) {
    exchange_.send(data_tag, ping);
  } else {
    exchange_.post_send({}, ping);
    ++pending;
  }
  Status echo;
  while (pending != 0) {
    exchange_.poll([&](const Completion& completion) {
      if (completion.kind == Completion::Kind::receive) echo = completion.status;
      return --pending != 0;
    });
  }
  return echo;
}

// Each round trip is timed from when its message was due, so a stall counts against every message that it
// held up, and not only against the one that was in flight.
void Trial::offer_pings(Course& course) {
  std::vector<std::size_t> free_pongs(plan_.window);
  std::iota(free_pongs.begin(), free_pongs.end(), plan_.window);
  std::uint64_t echoed = 0;
  for (bool sending = true; sending || echoed < sent_;) {
    std::uint64_t expected = sent_;
    if (sending) {
      sending = course.goes_on(Clock::now(), echoed);
      send_up_to(std::min(course.offered(), sent_ + free_pongs.size()));
    }
    for (; expected < sent_; ++expected, free_pongs.pop_back()) {
      exchange_.post_receive(Context{free_pongs.back()}, data_tag, exchange_.slot(free_pongs.back()));
    }
    exchange_.poll([&](const Completion& completion) {
      const auto slot = static_cast<std::size_t>(completion.context);
      (completion.kind == Completion::Kind::send ? free_slots_ : free_pongs).push_back(slot);
      if (completion.kind == Completion::Kind::send) return true;
      const std::uint64_t sequence = std::min(completion.status.immediate.value_or(0), sent_ - 1);
      course.round_trips.record(Clock::now() - course.due(sequence));
      if (!exchange_.intact(sequence, exchange_.slot(slot), completion.status)) ++wrong_echoes_;
      ++echoed;
      return true;
    });
  }
  record_unsent(course, sent_);
}

void Trial::stream(Course& course) {
  do {
    for (int turn = 0; turn < turns_between_clock_reads; ++turn) {
      send_up_to(
          std::min({latest_.messages + plan_.window, sent_ + messages_between_polls, course.offered()}));
      collect();
    }
  } while (course.goes_on(Clock::now(), latest_.messages));
}

void Trial::send_up_to(std::uint64_t limit) {
  if (exchange_.small()) {
    // try_send frees its buffer at once, so one will do.
    const Buffer message = exchange_.slot(0);
    for (; sent_ < limit; ++sent_) {
      exchange_.prepare(sent_, message);
      if (!exchange_.try_send_first_slot()) break;
    }
    return;
  }
  for (; sent_ < limit && !free_slots_.empty(); ++sent_) {
    const Buffer message = exchange_.slot(free_slots_.back());
    exchange_.prepare(sent_, message);
    exchange_.post_send(Context{free_slots_.back()}, message);
    free_slots_.pop_back();
  }
}

// The receiver departs after its last tally, which fails the receives that are still posted.
void Trial::collect() {
  exchange_.poll([this](const Completion& completion) {
    const auto index = static_cast<std::size_t>(completion.context);
    if (completion.kind == Completion::Kind::send) {
      free_slots_.push_back(index);
    } else {
      latest_ = tallies_[index];
      expect_tally(index);
    }
    return latest_.last == 0;
  });
}

void Trial::expect_tally(std::size_t index) {
  exchange_.post_receive(Context{index}, tally_tag, bytes_of(tallies_[index]));
}

}  // namespace sluice::perf
