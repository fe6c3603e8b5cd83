// A link's buffers, in one stretch of memory so that one registration covers them.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#include "core/bytes.hpp"
#include "hw/pages.hpp"

namespace sluice::hw::fabric {

using Slot = std::uint32_t;  // of those for sending, or of those for receiving

inline constexpr std::uint32_t send_slots = 512;

struct PoolShape {
  std::uint32_t message_bytes = 0;  // the most that the link carries at once
  std::uint32_t prefix_bytes = 0;   // in front of each message, for the device
  std::uint32_t receive_slots = 0;
};

class Pool {
 public:
  explicit Pool(const PoolShape& shape)
      : shape_(shape),
        headroom_(whole_lines(shape.prefix_bytes)),
        stride_(headroom_ + whole_lines(shape.message_bytes)),
        pages_(stride_ * (send_slots + shape.receive_slots), Pages::Kind::huge) {
    // Before Linux 5.12 a fork could leave the pinned pages to the child, and the device with them.
    madvise(bytes().data(), bytes().size(), MADV_DONTFORK);
  }

  [[nodiscard]] const PoolShape& shape() const { return shape_; }
  [[nodiscard]] MutableBytes bytes() const { return pages_.bytes(); }
  [[nodiscard]] bool huge() const { return pages_.huge(); }
  void abandon() { pages_.abandon(); }

  // Where the message begins; its prefix lies before that.
  [[nodiscard]] std::byte* outgoing(Slot slot) const { return &bytes()[slot * stride_ + headroom_]; }
  [[nodiscard]] std::byte* incoming(Slot slot) const { return outgoing(send_slots + slot); }

  // All the receiving slots, for a link that packs messages itself.
  [[nodiscard]] MutableBytes incoming_space() const {
    return bytes().subspan(send_slots * stride_, shape_.receive_slots * stride_);
  }

  static constexpr std::size_t whole_lines(std::size_t size) { return (size + 63) / 64 * 64; }

 private:
  PoolShape shape_;
  std::size_t headroom_;
  std::size_t stride_;
  Pages pages_;
};

}  // namespace sluice::hw::fabric
