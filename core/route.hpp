// How an endpoint reaches peers: itself, the same host, or an engine. Used under the endpoint's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/carrier.hpp"
#include "core/time.hpp"
#include "sluice/memory.hpp"
#include "sluice/statistics.hpp"

namespace sluice {

struct RouteLimits {
  std::size_t eager_bytes;  // larger messages go by rendezvous; at least 4 KiB and at most 16 KiB
  std::size_t head_bytes;   // how much of those travels with the announcement; at most eager_bytes
};

// Where in an allocation some bytes lie.
struct Backing {
  std::shared_ptr<void> allocation;  // keeps it
  int descriptor = -1;               // of its memfd, unless descriptors were scarce
  std::uint64_t share = 0;           // the daemon's name for it, if it has one
  std::uint64_t offset = 0;
};

// A route reports to the ChannelListener that it was made with. Only set-up throws.
class Route : public Carrier {
 public:
  [[nodiscard]] virtual RouteLimits limits() const = 0;
  [[nodiscard]] virtual std::string carrier(ChannelId channel) const = 0;

  // A channel that takes records at once; a failure comes later, as `closed`. Zero when this route
  // does not lead to that peer. Indices of channel ids are small, so callers can index by them.
  virtual ChannelId open(const Locator& peer) = 0;

  // Delivers what was committed, then tells the peer `cause`. The id is void on return, and the
  // channel's sinks and pushes are stopped as if one by one.
  virtual void close(ChannelId channel, Errc cause) = 0;

  // Lets others serve a region in allocated memory, where the route can. Once `withdraw` has returned, they
  // do not touch it.
  virtual void offer(Key /*key*/, const Exposure& /*region*/, const Backing& /*backing*/) {}
  virtual void withdraw(Key /*key*/) {}

  // One pass, called in a tight loop while the route has channels. Returns the work done.
  virtual std::size_t poll() = 0;

  // What is too slow for `poll`, such as looking for new and dead peers. Called about once a
  // millisecond and after every sleep, with channels or without, and followed by a `poll`.
  virtual std::size_t tend() { return 0; }

  // Sends what was held back, asks to be woken, and adds the descriptors that then turn readable.
  // Returns when to poll again regardless, which is in the past if there is work. There is no call to
  // undo it, and the descriptors must last as long as the route.
  virtual Instant prepare_sleep(std::vector<int>& descriptors) = 0;

  // True once all that was committed to closed channels is safe from this process's exit.
  [[nodiscard]] virtual bool drained() const = 0;
  // Why a closed channel could not deliver its records, if that has happened. A peer that closed
  // first did not want them, and does not count.
  [[nodiscard]] virtual Errc drain_error() const { return Errc::ok; }
};

// The route through the endpoint's home engine, which also gives it an identity and names.
class HomeRoute : public Route {
 public:
  [[nodiscard]] virtual const Locator& locator() const = 0;

  // Names and tokens have at most max_name_size bytes. Both calls end in `answered`; a lookup asks
  // until `patience` has passed.
  virtual void publish(std::string_view name, std::string_view token, Cookie cookie) = 0;
  virtual void lookup(NetAddress node, std::string_view name, std::string_view token, Duration patience,
                      Cookie cookie) = 0;
  virtual void unpublish(std::string_view name) = 0;

  // The memory may be released on any thread, and after the route has gone.
  virtual Memory allocate(std::size_t size) = 0;
  // Nothing unless all of `bytes` is in one allocation.
  [[nodiscard]] virtual std::optional<Backing> backing(Bytes /*bytes*/) const { return std::nullopt; }
  // The caller keeps the same pages under `bytes` while it holds the result, so a device may register them
  // once. Null if none would.
  [[nodiscard]] virtual std::shared_ptr<void> keep_pinned(Bytes /*bytes*/) { return nullptr; }

  // Not ok once the engine has gone for good. Asked after each `tend` and its `poll`.
  [[nodiscard]] virtual Errc failure() const { return Errc::ok; }

  // Fills in `attached` and the frame counts.
  virtual void report(Statistics& statistics) const = 0;
};

}  // namespace sluice
