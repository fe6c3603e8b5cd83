// What fabric rails say to each other beside frames, as docs/fabrics.md describes it. Little-endian.
#pragma once

#include <array>
#include <cstdint>

#include "core/net_address.hpp"
#include "hw/fabric/link.hpp"

namespace sluice::hw::fabric {

// Random for each opening of a rail. Fabrics reuse addresses, so these alone do not tell who is there.
enum class Token : std::uint32_t {};

// In front of each frame on the fabric.
struct Envelope {
  Ipv4 source_ip{};
  std::uint16_t source_port = 0;
  std::uint16_t size = 0;  // of the frame: some devices pad what they carry
  Token from{};
  Token to{};
};
static_assert(sizeof(Envelope) == 16);

// The largest message that any link needs to carry.
inline constexpr std::uint32_t max_message_bytes = max_frame_size + sizeof(Envelope);

// Over the kernel's UDP: "who are you on the fabric?", and the answer. Both are this size, and whatever else
// reaches that socket is a frame.
struct Card {
  enum class Kind : std::uint64_t {
    question = 0x3f31'6261'6675'6c73,  // "slufab1?"
    answer = 0x2131'6261'6675'6c73,    // "slufab1!"
  };

  Kind kind = Kind::question;
  std::uint64_t nonce = 0;  // the asker's, which the answer repeats
  Token token{};
  std::uint32_t name_size = 0;
  std::array<char, 32> link_kind{};
  std::array<std::byte, max_name_bytes> name{};
};
static_assert(sizeof(Card) == 184);

}  // namespace sluice::hw::fabric
