// A link: the little that differs between fabrics. rail.hpp makes a driver of one. The driver's thread owns
// it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/bytes.hpp"
#include "core/time.hpp"
#include "hw/driver.hpp"
#include "hw/fabric/pool.hpp"

namespace sluice::hw::fabric {

inline constexpr std::size_t max_name_bytes = 128;
inline constexpr std::size_t most_arrivals = 2048;  // from one poll

// A peer, as its fabric knows it. Each link derives its own. It outlives every send that names it.
class Remote {
 public:
  Remote() = default;
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  virtual ~Remote() = default;

  // False while the link is finding the way there, which may end in `given_up`.
  virtual bool ready() { return true; }

  bool given_up = false;  // nothing more is sent to it; a link sets this when its connection has failed

  // The Sender's accounts.
  std::uint32_t in_flight = 0;
  std::uint32_t waiting = 0;
  Instant progress_at{};
  std::uint64_t busy_in_round = 0;
};

// Fixed once the link is open, but for its name.
struct LinkInfo {
  std::string kind;                 // links of different kinds cannot read each other's names
  std::vector<std::byte> name;      // its address on the fabric, of at most max_name_bytes
  std::uint32_t send_depth = 0;     // how many sends the device holds
  std::uint32_t receive_depth = 0;  // how many messages may arrive between polls
  // The two ends keep counts in their Remotes, so one that made its own afresh would be out of step.
  bool remotes_pair_up = false;
};

struct Arrival {
  MutableBytes message;  // perhaps with padding
  bool congested = false;
};

// What one poll found. Both lists have room for all that it may add.
struct Harvest {
  std::vector<Arrival> arrived;  // good until the next poll
  std::vector<Slot> finished;    // sends that the device is done with, well or not
  std::uint32_t failed_sends = 0;
  std::uint32_t dropped_arrivals = 0;
};

enum class Outcome {
  posted,  // the slot is the device's until it is `finished`
  copied,  // sent, and the slot is free
  busy,    // try again later; other peers may fare better
  failed,
};

struct Wait {
  int descriptor = -1;  // the same each time, or -1 if the link must be polled
  bool ready = false;   // the next poll has work, of which the descriptor may say nothing
};

// After set-up, nothing throws.
class Link {
 public:
  Link(LinkInfo info, const PoolShape& shape) : info_(std::move(info)), pool_(shape) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  // Null if the fabric has no way there. It must not wait to find out. The name came over the network, and
  // may be any bytes.
  virtual std::unique_ptr<Remote> connect(Bytes name) = 0;

  // Sends the first `size` bytes of the slot's message, at the next `flush` if not sooner.
  virtual Outcome send(Remote& remote, Slot slot, std::uint32_t size) = 0;
  virtual void flush() {}

  virtual void poll(Harvest& harvest) = 0;
  // Before a sleep: asks for the descriptor to turn readable when there is something to poll.
  virtual Wait arm() { return {}; }

  // Ends every send in flight, without a report. Only destructors are called after it.
  virtual void stop() {}

  // Called every few milliseconds, so it also does the slow chores.
  virtual bool has_link() { return true; }
  // Whether those have changed its name or voided its Remotes, since the last call.
  virtual bool take_move() { return false; }

  [[nodiscard]] virtual std::shared_ptr<Rdma> open_rdma() const { return nullptr; }  // any thread

  [[nodiscard]] const LinkInfo& info() const { return info_; }
  [[nodiscard]] const Pool& pool() const { return pool_; }

 protected:
  LinkInfo info_;
  Pool pool_;
};

template <class Plain>
std::vector<std::byte> name_from(const Plain& value) {
  const Bytes bytes = std::as_bytes(std::span(&value, 1));
  return {bytes.begin(), bytes.end()};
}

}  // namespace sluice::hw::fabric
