#include "rma/window/locks.hpp"

#include <algorithm>
#include <chrono>

#include "core/error.hpp"

namespace sluice::window {
namespace {

using State = Seat::State;

// A sleeper looks for itself this often, in case its wake found no room or its seat was cleared.
constexpr std::chrono::seconds longest_sleep{1};

// The census counts shared members in its lower half, and exclusive ones in its upper.
constexpr std::uint64_t weight_of(LockMode mode) {
  return mode == LockMode::exclusive ? std::uint64_t{1} << 32 : 1;
}

constexpr bool excludes(std::uint64_t census, LockMode mode) {
  return census >= weight_of(mode == LockMode::exclusive ? LockMode::shared : LockMode::exclusive);
}

}  // namespace

Locks::Locks(Group& group)
    : group_(group),
      memory_(group.endpoint().allocate((1 + std::size_t{group.size()}) * sizeof(std::uint64_t))),
      region_(group.endpoint().expose(memory_)),
      seats_(group.size()) {}

Status Locks::acquire(Rank target, LockMode mode, Deadline deadline) {
  Visit visit;
  enter(visit, target, mode);
  return finish_entering(visit, target, mode, deadline);
}

// All are tried at once. Waiting is done in the order of the ranks, with no later lock held, so that two
// members cannot each hold what the other waits for.
Status Locks::acquire_all(Deadline deadline) {
  std::vector<Visit> visits(group_.size());
  for (Rank target = 0; target < group_.size(); ++target) enter(visits[target], target, LockMode::shared);
  const auto granted = [](Visit& visit) {
    return visit.wait().ok() && !excludes(visit.census_before, LockMode::shared);
  };
  const auto first_refused = static_cast<Rank>(std::ranges::find_if_not(visits, granted) - visits.begin());
  if (first_refused == group_.size()) return {};
  release_shared(first_refused + 1, group_.size());

  for (Rank target = first_refused; target < group_.size(); ++target) {
    const Status status = target == first_refused
                              ? finish_entering(visits[target], target, LockMode::shared, deadline)
                              : acquire(target, LockMode::shared, deadline);
    if (status.ok()) continue;
    release_shared(0, target);
    return status;
  }
  return {};
}

Status Locks::release(Rank target, LockMode mode) {
  Visit visit;
  leave(visit, target, mode);
  return finish_leaving(visit, target, mode);
}

Status Locks::release_shared(Rank first, Rank end) {
  std::vector<Visit> visits(end - first);
  for (Rank target = first; target < end; ++target) leave(visits[target - first], target, LockMode::shared);
  Status failure;
  for (Rank target = first; target < end; ++target) {
    keep_first_failure(failure, finish_leaving(visits[target - first], target, LockMode::shared));
  }
  return failure;
}

Status Locks::Visit::wait() {
  Status status = seat.wait();
  keep_first_failure(status, census.wait());
  return status;
}

void Locks::enter(Visit& visit, Rank target, LockMode mode) {
  Endpoint& endpoint = group_.endpoint();
  visit.seat = endpoint.atomic(seat_at(target, group_.rank()), Op::swap, Seat{State::front, mode}.word(),
                               nullptr, {.more = true});
  visit.census = endpoint.atomic(census_at(target), Op::add, weight_of(mode), &visit.census_before);
}

Status Locks::finish_entering(Visit& visit, Rank target, LockMode mode, Deadline deadline) {
  Status status = visit.wait();
  if (!status.ok() || !excludes(visit.census_before, mode)) return status;
  status = queue(target, mode, deadline);
  if (!status.ok()) release(target, mode);
  return status;
}

void Locks::leave(Visit& visit, Rank target, LockMode mode) {
  Endpoint& endpoint = group_.endpoint();
  visit.seat = endpoint.atomic(seat_at(target, group_.rank()), Op::swap, Seat{}.word(), &visit.seat_before,
                               {.more = true});
  visit.census = endpoint.atomic(census_at(target), Op::add, -weight_of(mode), &visit.census_before);
}

Status Locks::finish_leaving(Visit& visit, Rank target, LockMode mode) {
  Status status = visit.wait();
  if (status.ok() && excludes(visit.census_before - weight_of(mode), mode)) {
    status = read_seats(target);
    if (status.ok()) wake_those_behind({});
  }
  if (!status.ok() || Seat::of(visit.seat_before).state == State::front) return status;
  return group_.blame(group_.rank(), Errc::peer_unreachable);
}

// Our seat is at the front when this begins, and again when it succeeds.
Status Locks::queue(Rank target, LockMode mode, Deadline deadline) {
  const Seat front{State::front, mode};
  Seat ours = front;
  Status status = read_seats(target);
  // Tickets start again whenever the queue empties, so this takes years of unbroken contention.
  if (status.ok() && highest_ticket() == Seat::last_ticket) return group_.blame(target, Errc::limit_exceeded);
  Seat wanted{State::queued, mode, 0, highest_ticket() + 1};

  while (status.ok()) {
    if (seat(group_.rank()) != ours) return group_.blame(group_.rank(), Errc::peer_unreachable);
    if (const Status death = news_of_death(target, mode); !death.ok()) return death;
    const std::optional<Rank> blocker = last_ahead_of(wanted);
    if (!blocker) return ours == front ? status : move(target, ours, front);
    wanted.awaited = *blocker;
    if (ours == wanted) {
      status = sleep_behind(target, *blocker, deadline);
      if (status.ok()) status = read_seats(target);
      continue;
    }
    group_.discard(*blocker, Signal::wake);
    Request moved = group_.endpoint().atomic(seat_at(target, group_.rank()), Op::compare_swap, wanted.word(),
                                             ours.word(), nullptr, {.more = true});
    status = read_seats(target);
    keep_first_failure(status, moved.wait());
    if (status.ok() && ours == front) wake_those_behind(wanted);
    ours = wanted;
  }
  return status;
}

// Sleeps until the blocker's seat may have changed, and clears it if the blocker has gone.
Status Locks::sleep_behind(Rank target, Rank blocker, Deadline deadline) {
  if (Deadline::clock::now() >= deadline) return group_.blame(blocker, Errc::timed_out);
  const std::optional<Status> woken =
      group_.await(blocker, Signal::wake, std::min(deadline, after(longest_sleep)));
  if (!woken || woken->ok()) return {};
  const Seat seen = seat(blocker);
  const Seat cleared = seen.state == State::front
                           ? Seat{State::dead, seen.mode, 0, static_cast<std::uint64_t>(woken->error)}
                           : Seat{};
  return group_.endpoint()
      .atomic(seat_at(target, blocker), Op::compare_swap, cleared.word(), seen.word(), nullptr)
      .wait();
}

Status Locks::move(Rank target, const Seat& from, const Seat& to) {
  std::uint64_t before = 0;
  const Status status =
      group_.endpoint()
          .atomic(seat_at(target, group_.rank()), Op::compare_swap, to.word(), from.word(), &before)
          .wait();
  return !status.ok() || before == from.word() ? status : group_.blame(group_.rank(), Errc::peer_unreachable);
}

Status Locks::read_seats(Rank target) {
  return group_.endpoint().accumulate(seat_at(target, 0), {.op = Op::read, .result = seats_}).wait();
}

void Locks::wake_those_behind(const Seat& ours) {
  for (Rank rank = 0; rank < group_.size(); ++rank) {
    const Seat other = seat(rank);
    if (other.state == State::queued && other.awaited == group_.rank() &&
        !ours.blocks(group_.rank(), other, rank)) {
      group_.nudge(rank, Signal::wake);
    }
  }
}

Status Locks::news_of_death(Rank target, LockMode mode) {
  for (Rank rank = 0; rank < group_.size(); ++rank) {
    const Seat other = seat(rank);
    if (other.state == State::dead && other.excludes(mode) && mourned_.emplace(target, rank).second) {
      return group_.blame(rank, untrusted_cause(static_cast<Errc>(other.ticket & 0xff)));
    }
  }
  return {};
}

// Waiting for the nearest member ahead means that a release wakes few.
std::optional<Rank> Locks::last_ahead_of(const Seat& ours) const {
  std::optional<Rank> last;
  for (Rank rank = 0; rank < group_.size(); ++rank) {
    if (rank == group_.rank() || !seat(rank).blocks(rank, ours, group_.rank())) continue;
    if (!last || seat(rank).ticket >= seat(*last).ticket) last = rank;
  }
  return last;
}

std::uint64_t Locks::highest_ticket() const {
  std::uint64_t highest = 0;
  for (Rank rank = 0; rank < group_.size(); ++rank) {
    if (seat(rank).state == State::queued) highest = std::max(highest, seat(rank).ticket);
  }
  return highest;
}

Target Locks::seat_at(Rank target, Rank owner) const {
  Target word = census_at(target);
  word.offset = (1 + std::uint64_t{owner}) * sizeof(std::uint64_t);
  return word;
}

}  // namespace sluice::window
