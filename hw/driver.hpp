// The burst interface that every kind of network hides behind. One polling thread owns a driver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/counter.hpp"
#include "core/net_address.hpp"
#include "dataplane/frag/fragment.hpp"

namespace sluice::hw {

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
};

struct RailCounters {
  Counter fragments_in_use;  // holding a frame that the device has not yet been given
  Counter send_failures;     // frames that the driver had to drop
  Counter receive_drops;     // frames that the device or kernel dropped, where it says
};

enum class LoanId : std::uint32_t {};

// Fragments that the device reads in place, perhaps until the very moment that the peer receives them. Only
// the caller learns when that was, so it gives them back.
class Lender {
 public:
  // As Driver::reserve and Driver::transmit, for frames to one peer. There are none while all are lent.
  virtual std::span<Fragment> borrow() = 0;
  virtual LoanId lend(std::size_t count) = 0;

  // Unless every frame is known to have `arrived`, the driver assumes that some are still being read.
  virtual void give_back(LoanId loan, bool arrived) = 0;

 protected:
  ~Lender() = default;
};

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

  [[nodiscard]] const RailInfo& info() const { return info_; }
  [[nodiscard]] const RailCounters& counters() const { return counters_; }

 protected:
  RailInfo info_;
  RailCounters counters_;
};

}  // namespace sluice::hw
