// The burst interface that every kind of network hides behind. One polling thread owns a driver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/counter.hpp"
#include "core/net_address.hpp"
#include "core/time.hpp"
#include "dataplane/frag/fragment.hpp"

namespace sluice::hw {

using dataplane::flow_count;
using dataplane::Fragment;

// Every rail carries frames of this size, and none is asked to carry more than the larger.
inline constexpr std::uint32_t min_frame_size = 512;
inline constexpr std::uint32_t max_frame_size = 8972;

// Fixed once the rail is open, so any thread may read it.
struct RailInfo {
  std::string driver;  // "udp", "dpdk"
  std::string device;
  NetAddress address;               // where peers reach it
  std::uint8_t prefix = 32;         // of its subnet
  std::uint32_t frame_size = 0;     // the largest UDP payload
  std::uint32_t receive_bytes = 0;  // how much may arrive in full frames between polls without a drop
  int numa_node = -1;               // of the device, where it has one
  bool hugepages = false;
  std::uint32_t megabits_per_second = 0;  // 0 where the device does not say
  std::uint32_t fragments = 0;            // in the pool that RailCounters::fragments_in_use draws on
  std::uint16_t queue = 0;                // which of the rail's queues this driver serves
};

struct RailCounters {
  Counter fragments_in_use;  // holding a frame that the device has not yet been given
  Counter send_failures;     // frames that the driver had to drop
  Counter receive_drops;     // frames that the device or kernel dropped, where it says
  Counter link_down;         // 1 or 0, as of the last Driver::link_up
};

enum class LoanId : std::uint32_t {};

// Fragments that the device reads in place, perhaps until the very moment that the peer receives them. Only
// the caller learns when that was, so it gives them back.
class Lender {
 public:
  // As Driver::reserve and Driver::transmit, for frames to one peer and flow. There are none while all are
  // lent.
  virtual std::span<Fragment> borrow() = 0;
  virtual LoanId lend(std::size_t count) = 0;

  // Unless every frame is known to have `arrived`, the driver assumes that some are still being read.
  virtual void give_back(LoanId loan, bool arrived) = 0;

 protected:
  ~Lender() = default;
};

class Rdma;

// Drivers are dumb: they may lose, repeat and reorder frames, but never block or throw after set-up.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  Driver(Driver&&) = delete;
  Driver& operator=(Driver&&) = delete;
  virtual ~Driver() = default;

  // The frames that have arrived, good until the next call. It also does the driver's own chores:
  // retrying frames that the device had no room for, ARP and so on.
  virtual std::span<const Fragment> receive() = 0;

  // Empty fragments of frame_size bytes each; none while the device is backed up. Cheap to call again.
  virtual std::span<Fragment> reserve() = 0;

  // Sends the first `count` of those, whose size and remote the caller has set. What the device cannot
  // take yet, the driver keeps.
  virtual void transmit(std::size_t count) = 0;

  // A descriptor that is readable while frames wait, or -1 if the rail must be polled: because the
  // device has none, or because the driver has chores pending. Ask before each sleep.
  virtual int wait_descriptor() = 0;

  // Null unless borrowing makes bulk cheaper.
  virtual Lender* lender() { return nullptr; }

  // Null unless the device reads and writes a peer's memory itself. Any thread may call it, and each engine
  // gets its own, whether or not it has a queue.
  [[nodiscard]] virtual std::shared_ptr<Rdma> open_rdma() const { return nullptr; }

  // The driver that really carries frames to a peer. A fabric falls back to udp for those that are not on it.
  [[nodiscard]] virtual std::string_view carrier(NetAddress /*peer*/) const { return info_.driver; }

  // The sockets that hold its port, for a successor to take as RailRequest::inherited. With none, the rail
  // must be closed before another process can open it.
  [[nodiscard]] virtual std::vector<int> bound_sockets() const { return {}; }

  // False once the device says that it has no link, which is quicker than losing frames but no substitute:
  // some devices never say. Cheap enough for every poll.
  bool link_up(Instant now) {
    if (now >= ask_link_at_) [[unlikely]] {
      ask_link_at_ = now + std::chrono::milliseconds{10};
      counters_.link_down.set(has_link(now) ? 0 : 1);
    }
    return counters_.link_down.get() == 0;
  }

  [[nodiscard]] const RailInfo& info() const { return info_; }
  [[nodiscard]] virtual const RailCounters& counters() const { return counters_; }

 protected:
  // Asks the device, which may take a system call.
  virtual bool has_link(Instant /*now*/) { return true; }

  RailInfo info_;
  RailCounters counters_;

 private:
  Instant ask_link_at_{};
};

// One rail: drivers behind one address and port, each for a thread of its own. Any of them sends to any peer,
// and a frame may arrive on any. Destroy them only when all their threads have stopped.
using Queues = std::vector<std::unique_ptr<Driver>>;

}  // namespace sluice::hw
