// A window: memory that a group of endpoints opens to each other, with the synchronisation that MPI's
// windows have. docs/windows.md is the guide.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "sluice/endpoint.hpp"

namespace sluice {

// A member's position in its group.
using Rank = std::uint32_t;

// Windows send their messages here. Leave it to them.
inline constexpr Lane window_lane{255};

enum class LockMode : std::uint8_t { shared, exclusive };

// Where an operation's bytes lie in a member's memory. See Target.
struct Place {
  Rank rank = 0;
  std::uint64_t offset = 0;
  std::optional<Key> attachment{};  // what attach returned there; unset for the window's own memory
  Stride stride{};
  std::span<const Extent> extents{};
};

struct WindowOptions {
  // Tells apart windows that are being opened at the same time. Those opened one after another may share it.
  std::uint64_t id = 0;
  Deadline deadline = never;  // for the other members to open theirs
};

// It belongs to one thread at a time, and must not outlive its endpoint. A call that breaks the rules below
// throws Error and changes nothing. Whatever else goes wrong is a Status, whose `peer` is the member at
// fault.
class SLUICE_API Window {
 public:
  static constexpr std::size_t most_members = 65536;

  // Every member calls one of these, and names the same endpoints, itself included, in the same order.
  // `memory` is contiguous, may be empty, and must outlive the window. Both throw Error.
  Window(Endpoint& endpoint, std::span<const Peer> group, Buffer memory, const WindowOptions& options = {});
  static Window allocate(Endpoint& endpoint, std::span<const Peer> group, std::size_t size,
                         const WindowOptions& options = {});

  Window(Window&&) noexcept;
  Window& operator=(Window&&) noexcept;
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  // Without close, it abandons its operations and gives up its locks, and members that wait for it fail.
  ~Window();

  // Every member calls it. It completes operations, gives up locks, and waits for the others to do the same.
  [[nodiscard]] Status close();

  [[nodiscard]] Rank rank() const;
  [[nodiscard]] Rank members() const;
  [[nodiscard]] std::span<std::byte> memory() const;
  [[nodiscard]] std::uint64_t size_at(Rank rank) const;

  // Adds memory at this member alone, which hands the key to those who need it.
  [[nodiscard]] Key attach(Buffer memory);
  void detach(Key attachment);

  // Operations need an epoch that includes their target. Their buffers are in use, and their failures are
  // held back, until a flush or the end of the epoch. AccessOptions::local is ignored.

  void put(const Place& place, ConstBuffer bytes, const AccessOptions& options = {});
  void get(const Place& place, Buffer bytes, const AccessOptions& options = {});
  void accumulate(const Place& place, const Update& update, const AccessOptions& options = {});

  // Waits until this window's operations on a member, or on all, have been applied.
  [[nodiscard]] Status flush(Rank target);
  [[nodiscard]] Status flush_all();

  // Every member calls it. It ends one epoch on all members and begins the next. Any member's failure is
  // reported to all.
  [[nodiscard]] Status fence();

  // Epochs among a few. An origin calls start and complete, and each of its targets post and wait. After a
  // failure the epoch is open all the same, for the other members.

  [[nodiscard]] Status post(std::span<const Rank> origins);
  [[nodiscard]] Status start(std::span<const Rank> targets);  // waits until they have posted
  [[nodiscard]] Status complete();
  [[nodiscard]] Status wait() { return *wait_until(never); }
  // Nothing if an origin has yet to complete at `limit`; the epoch then goes on.
  [[nodiscard]] std::optional<Status> wait_until(Deadline limit);

  // Epochs in which the target takes no part. Locks are granted in the order asked for. After a failure the
  // lock is not held. If a holder dies, each member that it would have kept out fails once, and may ask
  // again.

  [[nodiscard]] Status lock(Rank target, LockMode mode = LockMode::exclusive, Deadline deadline = never);
  [[nodiscard]] Status unlock(Rank target);
  [[nodiscard]] Status lock_all(Deadline deadline = never);  // shared, on every member
  [[nodiscard]] Status unlock_all();

 private:
  class State;

  [[nodiscard]] State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace sluice
