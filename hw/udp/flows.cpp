#include "hw/udp/flows.hpp"

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/socket.hpp"

namespace sluice::hw::udp {

Flows::Flows(int own_socket, Ipv4 ip, std::uint8_t traffic_class) : ip_(ip), traffic_class_(traffic_class) {
  prepare_to_send(own_socket, traffic_class);
  sockets_.fill(-1);
  sockets_[0] = own_socket;
}

int Flows::open(std::size_t flow) {
  try {
    opened_[flow] = bind_udp(ip_, {}).fd;
  } catch (const Error& error) {
    log::info("frames stay on the rail's own source port: {}", error.what());
    return sockets_[0];
  }
  const int socket = opened_[flow].get();
  prepare_to_send(socket, traffic_class_);
  grow_buffers(socket, socket_buffer_bytes);
  set_option(socket, SOL_SOCKET, SO_RCVBUF, 0);  // it is never read
  return socket;
}

}  // namespace sluice::hw::udp
