// The sending half of a fabric rail. The driver's thread owns it.
//
// A reliable fabric holds on to what it cannot deliver, and all peers share its queue. So each peer gets only
// a share of that queue, and the rest of its frames wait here, where they can be dropped.
#pragma once

#include <array>
#include <vector>

#include "hw/fabric/directory.hpp"

namespace sluice::hw::fabric {

class Sender {
 public:
  Sender(Link& link, Directory& directory, SideSocket& socket, NetAddress address, RailCounters& counters);

  std::span<Fragment> reserve() { return {frames_.data(), std::min(burst, free_.size())}; }
  void transmit(std::size_t count, Instant now);

  void finished(Slot slot, Instant now);

  [[nodiscard]] bool backed_up() const { return !waiting_.empty(); }
  void retry(Instant now);

 private:
  static constexpr std::size_t burst = 32;

  struct Message {
    Remote* remote;
    Slot slot;
    std::uint32_t size;
  };

  Outcome offer(const Message& message, Instant now);
  [[nodiscard]] bool is_hopeless(const Remote& remote, Instant now) const;
  void take_slot(std::size_t index);

  Link& link_;
  Directory& directory_;
  SideSocket& socket_;
  NetAddress address_;
  RailCounters& counters_;
  std::uint32_t in_flight_ = 0;
  std::uint64_t round_ = 0;
  std::array<Fragment, burst> frames_{};
  std::array<Slot, burst> slots_{};  // that hold those
  std::vector<Slot> free_;
  std::vector<Message> waiting_;
  std::array<Remote*, send_slots> bound_for_{};
};

}  // namespace sluice::hw::fabric
