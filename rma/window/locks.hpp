// A window's locks, one at each member. They are Lamport's bakery, with a shared mode, and are worked
// entirely by the remote atomics of those who want them, so the target takes no part. Each member has a seat
// of its own in each lock, which shows who holds it and who waits, and lets the others clear up after one
// that dies.
//
// A census word counts the members in the seats. One that finds nobody there to exclude it holds the lock
// after one round trip, without reading them. The dead are never subtracted, which errs on the safe side.
//
// All of it rests on one origin's atomics on one region being applied in order: whoever writes its seat and
// then reads the others' cannot miss another that does the same. One thread at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "rma/window/group.hpp"
#include "rma/window/seat.hpp"

namespace sluice::window {

class Locks {
 public:
  explicit Locks(Group& group);

  [[nodiscard]] Key key() const { return region_.key(); }

  // After a failure nothing is held.
  Status acquire(Rank target, LockMode mode, Deadline deadline);
  Status acquire_all(Deadline deadline);

  // These fail if the lock was taken away, by a member that lost touch with this one.
  Status release(Rank target, LockMode mode);
  Status release_all() { return release_shared(0, group_.size()); }

 private:
  // A change to our seat and to the census, which are under way together.
  struct Visit {
    std::uint64_t seat_before = 0;
    std::uint64_t census_before = 0;
    Request seat;
    Request census;

    Status wait();
  };

  void enter(Visit& visit, Rank target, LockMode mode);
  Status finish_entering(Visit& visit, Rank target, LockMode mode, Deadline deadline);
  void leave(Visit& visit, Rank target, LockMode mode);
  Status finish_leaving(Visit& visit, Rank target, LockMode mode);
  Status release_shared(Rank first, Rank end);

  Status queue(Rank target, LockMode mode, Deadline deadline);
  Status sleep_behind(Rank target, Rank blocker, Deadline deadline);
  Status move(Rank target, const Seat& from, const Seat& to);
  Status read_seats(Rank target);
  void wake_those_behind(const Seat& ours);
  [[nodiscard]] Status news_of_death(Rank target, LockMode mode);
  [[nodiscard]] std::optional<Rank> last_ahead_of(const Seat& ours) const;
  [[nodiscard]] std::uint64_t highest_ticket() const;

  [[nodiscard]] Target census_at(Rank target) const {
    return {group_.peer(target), group_.card(target).locks};
  }
  [[nodiscard]] Target seat_at(Rank target, Rank owner) const;
  [[nodiscard]] Seat seat(Rank owner) const { return Seat::of(seats_[owner]); }

  Group& group_;
  Memory
      memory_;  // the census, then the seats; allocated, so that it is served while this process is stopped
  Region region_;
  std::vector<std::uint64_t> seats_;         // of one lock, as last read
  std::set<std::pair<Rank, Rank>> mourned_;  // the locks and dead holders that have been reported here
};

}  // namespace sluice::window
