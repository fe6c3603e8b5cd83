// The socket that sends each flow (see Fragment::flow). The driver's thread owns it.
#pragma once

#include <array>

#include "core/fd.hpp"
#include "hw/driver.hpp"

namespace sluice::hw::udp {

class Flows {
 public:
  Flows(int own_socket, Ipv4 ip, std::uint8_t traffic_class);

  // Opens one at its first use. If that fails, the rail's own stands in for good.
  int socket(std::uint8_t flow) {
    int& found = sockets_[flow % flow_count];
    if (found < 0) [[unlikely]] {
      found = open(flow % flow_count);
    }
    return found;
  }

 private:
  int open(std::size_t flow);

  Ipv4 ip_;
  std::uint8_t traffic_class_;
  std::array<int, flow_count> sockets_{};
  std::array<Fd, flow_count> opened_;
};

}  // namespace sluice::hw::udp
