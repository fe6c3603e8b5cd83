// The small values that the API passes around. All are plain data.
#pragma once

#include <chrono>
#include <cstdint>

namespace sluice {

using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline never = Deadline::max();

inline Deadline after(std::chrono::nanoseconds delay) { return std::chrono::steady_clock::now() + delay; }

// The UDP port on which a daemon, or a process that publishes a name, listens.
inline constexpr std::uint16_t default_port = 7733;

enum class Tag : std::uint64_t {};

// A matching space. A receive sees only its own lane, so libraries can share an endpoint.
enum class Lane : std::uint8_t {};

// Another endpoint, as one endpoint knows it. A handle never comes to mean a different peer.
enum class Peer : std::uint64_t {};
inline constexpr Peer any_peer{};

// The caller's own word, handed back with a completion.
enum class Context : std::uint64_t {};

// Names a posted operation, so that it can be cancelled. It is harmless once that has completed.
enum class Ticket : std::uint64_t {};

// Which messages a receive wants: those whose tag agrees with `tag` in every bit that `mask` sets.
struct Filter {
  constexpr Filter(Tag wanted, std::uint64_t significant = ~std::uint64_t{0},  // NOLINT(*-explicit-*)
                   Lane space = {})
      : tag(wanted), mask(significant), lane(space) {}

  Tag tag;
  std::uint64_t mask;
  Lane lane;
};
inline constexpr Filter any_tag{Tag{}, 0};

}  // namespace sluice
