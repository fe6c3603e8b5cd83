// The receiving half of the udp driver. The driver's thread owns it.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>

#include "core/bytes.hpp"
#include "hw/driver.hpp"
#include "hw/socket.hpp"
#include "hw/udp/line.hpp"

namespace sluice::hw::udp {

// One datagram from the kernel may be a run of frames that GRO has joined.
class Receiver {
  static constexpr std::size_t slot_count = 16;
  static constexpr std::size_t slot_size = (64 << 10) + 256;  // the excess spreads slots over the cache

 public:
  static constexpr std::size_t pool_size = slot_count * slot_size;

  Receiver(int socket, Line& line, MutableBytes pool, RailCounters& counters);

  std::span<const Fragment> receive();

 private:
  struct Slot {
    iovec buffer;
    sockaddr_in source;
    alignas(cmsghdr) std::array<std::byte, 3 * CMSG_SPACE(sizeof(int))> control;
  };

  struct Source {
    int socket;
    std::size_t appetite = 1;  // how many datagrams the next call asks for
    bool emptied = false;      // by the last
    std::uint32_t kernel_drops = 0;
  };

  std::span<const Fragment> read_own();
  std::span<const Fragment> read(Source& source);
  std::span<const Fragment> split(Source& source, std::size_t datagrams);
  std::size_t read_control(Source& source, msghdr& header, Fragment& datagram);

  Line& line_;
  Source own_;
  Source on_line_;
  RailCounters& counters_;
  std::array<mmsghdr, slot_count> messages_{};
  std::array<Slot, slot_count> slots_{};
  std::array<Fragment, slot_count * most_frames_per_datagram> frames_{};
};

}  // namespace sluice::hw::udp
