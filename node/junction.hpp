// A rail as one of several polling cores sees it. That core's thread owns it.
#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include "core/locator.hpp"
#include "core/signal.hpp"
#include "node/frame_ring.hpp"

namespace sluice::node {

// What the cores know of each other.
struct alignas(cache_line) Bell {
  std::atomic<bool> asleep{false};
  Signal signal;

  // After a FrameRing::publish. Both are sequentially consistent, as are the sleeper's steps in
  // Station::prepare_sleep, so one side sees the other.
  void ring() {
    if (asleep.load() && asleep.exchange(false)) signal.raise();
  }
};

struct HandoverCounters {
  Counter frames;  // passed to or for another core
  Counter drops;   // for want of room on the way
};

// The engine gets the frames that name it, whichever queue they came in on. A core that has no queue of
// the device sends through one that has. With no device at all, it is the rail between the cores.
class Junction final : public hw::Driver {
 public:
  struct Lane {
    FrameRing* ring = nullptr;
    Bell* reader = nullptr;
  };

  struct Wiring {
    EngineIndex core = 0;
    Bell* bell = nullptr;
    const hw::Driver* device = nullptr;  // any of its queues
    hw::Driver* queue = nullptr;         // this core's own, if it has one
    std::vector<Lane> to_cores;          // by core
    std::vector<FrameRing*> arrivals;
    Lane to_device;                      // if there is a device, and no queue of it for this core
    std::vector<FrameRing*> departures;  // the other ends of those
  };

  Junction(const hw::RailInfo& info, Wiring wiring);

  std::span<const hw::Fragment> receive() override;
  std::span<hw::Fragment> reserve() override;
  void transmit(std::size_t count) override;
  int wait_descriptor() override;
  hw::Lender* lender() override { return wiring_.queue == nullptr ? nullptr : wiring_.queue->lender(); }
  [[nodiscard]] std::shared_ptr<hw::Rdma> open_rdma() const override {
    return wiring_.device == nullptr ? nullptr : wiring_.device->open_rdma();
  }
  [[nodiscard]] std::string_view carrier(NetAddress peer) const override {
    return wiring_.queue == nullptr ? Driver::carrier(peer) : wiring_.queue->carrier(peer);
  }
  [[nodiscard]] const hw::RailCounters& counters() const override {
    return wiring_.queue == nullptr ? counters_ : wiring_.queue->counters();
  }

  // No other core has left a frame that this one could move now.
  [[nodiscard]] bool idle() const;
  // How many frames it has moved for other cores since the last call.
  std::size_t take_work() { return std::exchange(work_, 0); }
  [[nodiscard]] const HandoverCounters& handovers() const { return handovers_; }

 private:
  bool has_link(Instant now) override { return wiring_.queue == nullptr || wiring_.queue->link_up(now); }

  [[nodiscard]] EngineIndex owner_of(const hw::Fragment& frame) const;
  void send_for_others();
  void pass_on(const Lane& lane, const hw::Fragment& frame);
  void publish();

  Wiring wiring_;
  std::vector<hw::Fragment> received_;
  std::vector<std::byte> scratch_;
  std::vector<hw::Fragment> reserved_;  // over `scratch_`
  std::size_t work_ = 0;
  bool jammed_ = false;  // others' frames wait for the device to have room
  HandoverCounters handovers_;
};

}  // namespace sluice::node
