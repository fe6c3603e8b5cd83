// What does the rest of IP for a rail: finding next hops, and answering whatever is not a frame. The rail's
// thread owns it.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "core/time.hpp"
#include "hw/dpdk/arp_news.hpp"
#include "hw/dpdk/framing.hpp"
#include "hw/driver.hpp"
#include "hw/rail_spec.hpp"

namespace sluice::hw::dpdk {

class Queue;
using ArpLogs = std::shared_ptr<std::vector<ArpLog>>;  // one for each queue

class Stack {
 public:
  Stack() = default;
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;
  Stack(Stack&&) = delete;
  Stack& operator=(Stack&&) = delete;
  virtual ~Stack() = default;

  // Null if frames for `remote` must go to `divert` for now. Good until the next call.
  virtual const Mac* next_hop(NetAddress remote, Instant now) = 0;
  virtual void divert(const Fragment& frame, Instant now) = 0;

  virtual void handle(Bytes /*packet*/, Instant /*now*/) {}

  // How many diverted frames are still here. While any are, do not sleep.
  [[nodiscard]] virtual std::size_t held() const { return 0; }
  // Call it often.
  virtual void tend(Instant /*now*/) {}
};

// For a rail with an address of its own: ARP, ping and one gateway. It keeps `rail`.
std::unique_ptr<Stack> make_arp_stack(Queue& queue, ArpLogs logs, const Station& own, const RailInfo& rail,
                                      std::optional<Ipv4> gateway, RailCounters& counters);

// For a rail on one of the kernel's addresses: the kernel's routes and neighbours. Frames that are not for
// a known neighbour on the interface leave by `socket`, the udp rail that holds the port. Throws Error.
std::unique_ptr<Stack> make_kernel_stack(Driver& socket, int interface_index, RailCounters& counters);

struct Neighbour {
  Ipv4 ip{};
  Mac mac{};
  bool known = false;
  Instant ask_at{};  // when to ask about it next
};

// A cache of fixed size, since the wire decides who is in it.
class Neighbours {
 public:
  Neighbour* find(Ipv4 ip) {
    for (Neighbour& each : set_of(ip)) {
      if (each.ip == ip) return &each;
    }
    return nullptr;
  }

  // A new one is unknown and due to be asked about, and replaces the one that was longest unused.
  Neighbour& operator[](Ipv4 ip) {
    if (Neighbour* const found = find(ip)) return *found;
    Set& set = set_of(ip);
    return *std::min_element(set.begin(), set.end(), [](const Neighbour& a, const Neighbour& b) {
      return a.ask_at < b.ask_at;
    }) = {ip};
  }

 private:
  using Set = std::array<Neighbour, 4>;

  // A prime spreads addresses that differ in any one byte.
  Set& set_of(Ipv4 ip) { return sets_[raw(ip) % sets_.size()]; }

  std::array<Set, 2039> sets_{};
};

}  // namespace sluice::hw::dpdk
