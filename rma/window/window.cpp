// Epochs: which members a window may reach at the moment, and what ends that.
#include "sluice/window.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <vector>

#include "core/error.hpp"
#include "rma/window/backlog.hpp"
#include "rma/window/group.hpp"
#include "rma/window/locks.hpp"

namespace sluice {

using window::keep_first_failure;
using window::Signal;

namespace {

// What lets this member reach others.
enum class Epoch : std::uint8_t { none, fence, started, locks, all_locks };

void require(bool holds, const char* complaint) {
  if (!holds) throw Error(Errc::invalid_argument, complaint);
}

AccessOptions until_applied(AccessOptions options) {
  options.local = false;
  return options;
}

}  // namespace

class Window::State {
 public:
  struct Member {
    window::Backlog backlog;
    std::optional<LockMode> lock;
    bool started = false;
  };

  State(Endpoint& endpoint, std::span<const Peer> peers, Buffer bytes, const WindowOptions& options)
      : group(endpoint, peers),
        memory(bytes),
        region(endpoint.expose(bytes)),
        locks(group),
        members(group.size()) {
    group.join({region.key(), locks.key(), bytes.size()}, options);
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (getpid() != owner) return;
    if (!closed) {
      for (Member& member : members) member.backlog.abandon();
      give_up_locks();
    }
    group.leave();
  }

  Member& member(Rank rank) {
    if (rank >= group.size())
      fail(Errc::invalid_argument, "the window has no rank {}; its last is {}", rank, group.size() - 1);
    return members[rank];
  }

  std::vector<Rank> checked(std::span<const Rank> ranks) {
    std::vector<Rank> sorted(ranks.begin(), ranks.end());
    std::ranges::sort(sorted);
    require(std::ranges::adjacent_find(sorted) == sorted.end(), "a rank is listed twice; name each once");
    if (!sorted.empty()) member(sorted.back());
    return sorted;
  }

  Target target_of(const Place& place) {
    const Member& target = member(place.rank);
    if (epoch != Epoch::fence && epoch != Epoch::all_locks && !target.started && !target.lock) {
      fail(Errc::invalid_argument, "no epoch includes rank {}; call fence, start or lock first", place.rank);
    }
    return {group.peer(place.rank), place.attachment.value_or(group.card(place.rank).memory), place.offset,
            place.stride, place.extents};
  }

  void require_no_epoch() const {
    require(epoch <= Epoch::fence,
            "the window is in an epoch; end it with complete, unlock or unlock_all first");
  }

  // The fence keeps an operation that was given up, but may yet be applied, ahead of the release.
  Status give_up_locks() {
    Status failure;
    for (Rank rank = 0; rank < group.size(); ++rank) {
      if (epoch == Epoch::all_locks || members[rank].lock) group.endpoint().fence(group.peer(rank));
      if (members[rank].lock) keep_first_failure(failure, locks.release(rank, *members[rank].lock));
    }
    return epoch == Epoch::all_locks ? locks.release_all() : failure;
  }

  // As there, the fence is for whatever follows a failure.
  Status finish(Rank rank) {
    const Status status = members[rank].backlog.finish();
    if (!status.ok()) group.endpoint().fence(group.peer(rank));
    return status;
  }

  window::Group group;
  Memory allocated;
  Buffer memory;
  Region region;
  std::map<Key, Region> attachments;
  window::Locks locks;
  std::vector<Member> members;

  Epoch epoch = Epoch::none;
  std::size_t locks_held = 0;
  std::vector<Rank> targets;                 // since start
  std::optional<std::vector<Rank>> origins;  // since post, and yet to complete
  Status origins_failure;
  bool closed = false;
  pid_t owner = getpid();  // a forked child must leave its parent's locks alone
};

Window::Window(Endpoint& endpoint, std::span<const Peer> group, Buffer memory, const WindowOptions& options)
    : state_(std::make_unique<State>(endpoint, group, memory, options)) {}

Window Window::allocate(Endpoint& endpoint, std::span<const Peer> group, std::size_t size,
                        const WindowOptions& options) {
  Memory memory = size != 0 ? endpoint.allocate(size) : Memory();
  Window window(endpoint, group, Buffer(memory.data(), size), options);
  window.state_->allocated = std::move(memory);
  return window;
}

Window::Window(Window&&) noexcept = default;
Window& Window::operator=(Window&&) noexcept = default;
Window::~Window() = default;

Window::State& Window::state() const {
  require(state_ != nullptr, "the window has been closed or moved; open another");
  return *state_;
}

Status Window::close() {
  State& self = state();
  require(self.epoch != Epoch::started && !self.origins,
          "the window is in an epoch; end it with complete or wait first");
  Status status = flush_all();
  keep_first_failure(status, self.give_up_locks());
  status = self.group.barrier(status);
  self.closed = true;
  state_.reset();
  return status;
}

Rank Window::rank() const { return state().group.rank(); }
Rank Window::members() const { return state().group.size(); }
std::span<std::byte> Window::memory() const { return {state().memory.data(), state().memory.size()}; }

std::uint64_t Window::size_at(Rank rank) const {
  state().member(rank);
  return state().group.card(rank).size;
}

Key Window::attach(Buffer memory) {
  Region region = state().group.endpoint().expose(memory);
  const Key key = region.key();
  state().attachments.emplace(key, std::move(region));
  return key;
}

void Window::detach(Key attachment) {
  require(state().attachments.erase(attachment) != 0,
          "nothing is attached under that key; pass what attach returned");
}

void Window::put(const Place& place, ConstBuffer bytes, const AccessOptions& options) {
  State& self = state();
  const Target target = self.target_of(place);
  self.members[place.rank].backlog.add(self.group.endpoint().put(target, bytes, until_applied(options)));
}

void Window::get(const Place& place, Buffer bytes, const AccessOptions& options) {
  State& self = state();
  const Target target = self.target_of(place);
  self.members[place.rank].backlog.add(self.group.endpoint().get(target, bytes, until_applied(options)));
}

void Window::accumulate(const Place& place, const Update& update, const AccessOptions& options) {
  State& self = state();
  const Target target = self.target_of(place);
  self.members[place.rank].backlog.add(
      self.group.endpoint().accumulate(target, update, until_applied(options)));
}

Status Window::flush(Rank target) {
  state().member(target);
  return state().finish(target);
}

Status Window::flush_all() {
  Status failure;
  for (Rank rank = 0; rank < members(); ++rank) keep_first_failure(failure, state_->finish(rank));
  return failure;
}

Status Window::fence() {
  State& self = state();
  self.require_no_epoch();
  require(!self.origins, "the window has been posted; call wait first");
  self.epoch = Epoch::fence;
  return self.group.barrier(flush_all());
}

Status Window::post(std::span<const Rank> origins) {
  State& self = state();
  require(!self.origins, "the window has been posted; call wait first");
  self.origins = self.checked(origins);
  Status failure;
  for (const Rank origin : origins) keep_first_failure(failure, self.group.send(origin, Signal::posted));
  return failure;
}

Status Window::start(std::span<const Rank> targets) {
  State& self = state();
  self.require_no_epoch();
  self.targets = self.checked(targets);
  self.epoch = Epoch::started;
  Status failure;
  for (const Rank target : targets) {
    self.members[target].started = true;
    keep_first_failure(failure, *self.group.await(target, Signal::posted));
  }
  return failure;
}

Status Window::complete() {
  State& self = state();
  require(self.epoch == Epoch::started, "there is no epoch to complete; call start first");
  self.epoch = Epoch::none;
  Status failure;
  for (const Rank target : self.targets) {
    self.members[target].started = false;
    const Status applied = self.finish(target);
    keep_first_failure(failure, applied);
    self.group.send(target, Signal::completed, self.group.blame(rank(), applied.error));
  }
  return failure;
}

std::optional<Status> Window::wait_until(Deadline limit) {
  State& self = state();
  require(self.origins.has_value(), "there is no epoch to wait for; call post first");
  for (; !self.origins->empty(); self.origins->pop_back()) {
    const std::optional<Status> completed = self.group.await(self.origins->back(), Signal::completed, limit);
    if (!completed) return std::nullopt;
    keep_first_failure(self.origins_failure, *completed);
  }
  self.origins.reset();
  return std::exchange(self.origins_failure, {});
}

Status Window::lock(Rank target, LockMode mode, Deadline deadline) {
  State& self = state();
  State::Member& member = self.member(target);
  if (self.epoch != Epoch::locks) self.require_no_epoch();
  require(!member.lock, "that lock is held already; call unlock first");
  const Status status = self.locks.acquire(target, mode, deadline);
  if (!status.ok()) return status;
  member.lock = mode;
  self.epoch = Epoch::locks;
  ++self.locks_held;
  return status;
}

Status Window::unlock(Rank target) {
  State& self = state();
  const std::optional<LockMode> mode = std::exchange(self.member(target).lock, std::nullopt);
  require(mode.has_value(), "that lock is not held; call lock first, or unlock_all after lock_all");
  if (--self.locks_held == 0) self.epoch = Epoch::none;
  Status status = self.finish(target);
  keep_first_failure(status, self.locks.release(target, *mode));
  return status;
}

Status Window::lock_all(Deadline deadline) {
  State& self = state();
  self.require_no_epoch();
  const Status status = self.locks.acquire_all(deadline);
  if (status.ok()) self.epoch = Epoch::all_locks;
  return status;
}

Status Window::unlock_all() {
  State& self = state();
  require(self.epoch == Epoch::all_locks, "the locks are not held; call lock_all first");
  self.epoch = Epoch::none;
  Status status = flush_all();
  keep_first_failure(status, self.locks.release_all());
  return status;
}

}  // namespace sluice
