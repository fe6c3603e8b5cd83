// What the two ends of a pair say over it, as docs/fabrics.md describes it. Packed and little-endian.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/wire/format.hpp"
#include "hw/rdma.hpp"

namespace sluice::dataplane::rdma {

// How many pieces are registered and on their way at once. Each takes two notes and a read or write, or a
// key given and taken back, at most.
inline constexpr std::size_t window = 4;
static_assert(4 * window <= hw::pair_depth);

struct [[gnu::packed]] Note {
  enum class Kind : std::uint8_t {
    offer_to_read,   // from the sender, with its key
    offer_to_write,  // from the sender
    grant,           // answers that, with the receiver's key
    written,         // answers that
    placed,          // from the receiver: this piece and all before it
  };

  Kind kind{};
  std::uint64_t piece = 0;  // counted from zero on each pair
  std::uint64_t address = 0;
  std::uint64_t key = 0;

  // Of an offer. The bytes before and after the aligned body travel here.
  chunk::Bulk place;
  std::uint32_t body_size = 0;
  std::uint8_t head_size = 0;
  std::uint8_t tail_size = 0;
  std::array<std::byte, hw::max_rdma_alignment> head{};
  std::array<std::byte, hw::max_rdma_alignment> tail{};

  void set_key(const hw::Registration& memory) {
    address = memory.key().address;
    key = memory.key().key;
  }

  [[nodiscard]] std::uint64_t size() const { return std::uint64_t{head_size} + body_size + tail_size; }
};
static_assert(sizeof(Note) <= hw::max_note_bytes);
static_assert(sizeof(chunk::Pair::name) == sizeof(hw::PairName));

}  // namespace sluice::dataplane::rdma
