#include "hw/dpdk/monitor.hpp"

#include <rte_ethdev.h>

#include <array>
#include <condition_variable>
#include <mutex>

#include "core/log.hpp"
#include "core/threads.hpp"

namespace sluice::hw::dpdk {
namespace {

using namespace std::chrono_literals;

constexpr Duration negotiation_time = 3s;
constexpr Duration link_interval = 20ms;
constexpr unsigned looks_per_count = 5;

// A device that cannot say is taken to have one.
rte_eth_link link_of(std::uint16_t port) {
  rte_eth_link link{};
  if (rte_eth_link_get_nowait(port, &link) != 0) link.link_status = RTE_ETH_LINK_UP;
  return link;
}

// After either, a port carries nothing until it is set up again, whatever it says of its link.
constexpr std::array fatal_events{RTE_ETH_EVENT_INTR_RESET, RTE_ETH_EVENT_INTR_RMV};

int note_loss(std::uint16_t /*port*/, rte_eth_event_type /*event*/, void* lost, void* /*result*/) {
  static_cast<std::atomic<bool>*>(lost)->store(true, std::memory_order_relaxed);
  return 0;
}

}  // namespace

Monitor::Monitor(std::uint16_t port, std::string name, bool watch_link, RailCounters& counters)
    : port_(port), name_(std::move(name)), counters_(counters) {
  if (watch_link) await_link();
  const SignalsBlocked blocked;
  thread_ = std::jthread([this, watch_link](const std::stop_token& stop) { watch(stop, watch_link); });
  for (const auto event : fatal_events) rte_eth_dev_callback_register(port_, event, note_loss, &lost_);
}

Monitor::~Monitor() {
  for (const auto event : fatal_events) {
    while (rte_eth_dev_callback_unregister(port_, event, note_loss, &lost_) == -EAGAIN)
      std::this_thread::yield();
  }
}

void Monitor::await_link() {
  const Instant deadline = Clock::now() + negotiation_time;
  rte_eth_link link = link_of(port_);
  for (; link.link_status != RTE_ETH_LINK_UP && Clock::now() < deadline; link = link_of(port_)) {
    std::this_thread::sleep_for(link_interval);
  }
  if (link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN) megabits_per_second_ = link.link_speed;
  note_link(link.link_status == RTE_ETH_LINK_UP);
}

void Monitor::note_link(bool up) {
  if (up == (counters_.link_down.get() == 0)) return;
  if (up) {
    log::info("dpdk:{} has a link", name_);
  } else {
    log::warn("dpdk:{} has no link; check its cable and switch port", name_);
  }
  counters_.link_down.set(up ? 0 : 1);
}

void Monitor::watch(const std::stop_token& stop, bool watch_link) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  for (unsigned looks = 0;
       !stopped.wait_for(lock, stop, link_interval, [&] { return stop.stop_requested(); }); ++looks) {
    if (lost_.load(std::memory_order_relaxed)) {
      log::warn(
          "dpdk:{} was reset or removed, as a virtual function is when its host changes the NIC; restart "
          "this process to use it again",
          name_);
      return counters_.link_down.set(1);
    }
    if (watch_link) note_link(link_of(port_).link_status == RTE_ETH_LINK_UP);
    rte_eth_stats counts{};
    if (looks % looks_per_count != 0 || rte_eth_stats_get(port_, &counts) != 0) continue;
    counters_.receive_drops.set(counts.imissed + counts.ierrors + counts.rx_nombuf);
    counters_.send_failures.set(counts.oerrors);
  }
}

}  // namespace sluice::hw::dpdk
