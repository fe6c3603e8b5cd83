#include "hw/dpdk/offload_tap.hpp"

#include <linux/if_packet.h>

#include "core/error.hpp"
#include "hw/dpdk/filters.hpp"
#include "hw/dpdk/framing.hpp"
#include "hw/dpdk/packet_rings.hpp"
#include "hw/socket.hpp"

namespace sluice::hw::dpdk {
namespace {

// virtio_net_hdr, whose own header is not valid C++.
struct OffloadNote {
  std::uint8_t flags;
  std::uint8_t kind;
  std::uint16_t headers_size;
  std::uint16_t frame_size;  // 0 if the packet is one frame
  std::uint16_t checksum_start;
  std::uint16_t checksum_offset;
};

class OffloadTap final : public Driver {
 public:
  OffloadTap(int interface_index, NetAddress own) : socket_(open_packet_socket()) {
    info_.address = own;
    if (!set_option(socket_.get(), SOL_PACKET, PACKET_VNET_HDR, 1)) fail_system("ask for offload headers");
    grow_buffers(socket_.get(), 2 * RingShape::most_bytes);
    filter_checksummed(socket_.get(), own);
    bind_packet_socket(socket_.get(), interface_index, ethertype_ipv4);
  }

  std::span<const Fragment> receive() override {
    const ssize_t size = recv(socket_.get(), buffer_.data(), buffer_.size(), 0);
    Bytes packet = Bytes(buffer_).first(std::max<ssize_t>(size, 0));
    OffloadNote note{};
    const auto datagram = take(packet, note) ? parse_datagram({packet}, info_.address) : std::nullopt;
    if (!datagram) return {};
    const Fragment run{.data = &buffer_[sizeof note + sizeof(FrameHeaders)],
                       .size = static_cast<std::uint32_t>(datagram->payload.size()),
                       .remote = datagram->source,
                       .congested = datagram->congested};
    return {frames_.data(), split_run(run, note.frame_size, frames_, counters_)};
  }

  std::span<Fragment> reserve() override { return {}; }
  void transmit(std::size_t /*count*/) override {}
  int wait_descriptor() override { return socket_.get(); }

 private:
  Fd socket_;
  std::array<Fragment, most_frames_per_datagram> frames_{};
  std::array<std::byte, sizeof(OffloadNote) + sizeof(FrameHeaders) + (64 << 10)> buffer_{};
};

}  // namespace

std::unique_ptr<Driver> open_offload_tap(int interface_index, NetAddress own) {
  return std::make_unique<OffloadTap>(interface_index, own);
}

}  // namespace sluice::hw::dpdk
