// One member's place in the queue for one lock. It is a single word, so it changes atomically.
#pragma once

#include <cstdint>
#include <utility>

#include "sluice/window.hpp"

namespace sluice::window {

struct Seat {
  enum class State : std::uint8_t {
    empty,
    front,   // holds the lock, or has yet to draw a ticket; either way it goes before all that have one
    queued,  // has a ticket, and sleeps until `awaited` wakes it
    dead,    // departed at the front; `ticket` is the cause
  };

  static constexpr unsigned mode_shift = 2;
  static constexpr unsigned awaited_shift = 3;
  static constexpr unsigned ticket_shift = 19;
  static constexpr std::uint64_t last_ticket = ~std::uint64_t{0} >> ticket_shift;
  static_assert(Window::most_members == 1U << (ticket_shift - awaited_shift));

  static Seat of(std::uint64_t word) {
    return {static_cast<State>(word & 3), static_cast<LockMode>(word >> mode_shift & 1),
            static_cast<Rank>((word >> awaited_shift) % Window::most_members), word >> ticket_shift};
  }

  [[nodiscard]] std::uint64_t word() const {
    return static_cast<std::uint64_t>(state) | static_cast<std::uint64_t>(mode) << mode_shift |
           std::uint64_t{awaited} << awaited_shift | ticket << ticket_shift;
  }

  [[nodiscard]] bool excludes(LockMode other) const {
    return mode == LockMode::exclusive || other == LockMode::exclusive;
  }

  // Whether this seat, which is `owner`'s, keeps a queued one waiting. Ranks decide between equal tickets.
  [[nodiscard]] bool blocks(Rank owner, const Seat& waiting, Rank waiter) const {
    return (state == State::front || state == State::queued) && excludes(waiting.mode) &&
           std::pair(ticket, owner) < std::pair(waiting.ticket, waiter);
  }

  friend bool operator==(const Seat&, const Seat&) = default;

  State state = State::empty;
  LockMode mode = LockMode::shared;
  Rank awaited = 0;
  std::uint64_t ticket = 0;  // from 1
};

}  // namespace sluice::window
