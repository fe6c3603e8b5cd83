// The records that carry messages, as docs/protocol.md describes them. Packed, little-endian.
#pragma once

#include <cstdint>
#include <optional>

#include "core/record.hpp"

namespace sluice::matching {

namespace record_flag {
inline constexpr std::uint8_t immediate = 0x40;
inline constexpr std::uint8_t receipt = 0x80;  // announced whole: answer Done on arrival, not on the match
}  // namespace record_flag

struct [[gnu::packed]] Announcement {
  Ticket send{};
  std::uint64_t size = 0;
};

// How a receiver wants payloads sent.
enum class Pace : std::uint8_t {
  free,
  announce,  // keep them until they are pulled
  insist,    // the same, even past the sender's own budget: the receiver waits for a later message
};

// How many messages a sender may send on a new channel.
inline constexpr std::uint32_t first_allowance = 1024;

namespace record {

// Asks for the next `size` bytes of an announced message.
struct [[gnu::packed]] Pull {
  static constexpr RecordKind kind = RecordKind::pull;
  Ticket send{};
  SinkId sink{};
  std::uint64_t size = 0;
};

// The receiver has finished with an announced message.
struct [[gnu::packed]] Done {
  static constexpr RecordKind kind = RecordKind::done;
  Ticket send{};
  Errc error = Errc::ok;
};

// Asks to cancel an announced message. If it is not yet matched, Done says `cancelled`.
struct [[gnu::packed]] Withdraw {
  static constexpr RecordKind kind = RecordKind::withdraw;
  Ticket send{};
};

// The sender has given an announced message up, matched or not.
struct [[gnu::packed]] Abandon {
  static constexpr RecordKind kind = RecordKind::abandon;
  Ticket send{};
};

struct [[gnu::packed]] Throttle {
  static constexpr RecordKind kind = RecordKind::throttle;
  Pace pace = Pace::free;
  std::uint32_t more = 0;  // messages, beyond those allowed so far
};

}  // namespace record

// What `again` repeats. Both ends of a channel start with zeros.
struct Precedent {
  Tag tag{};
  std::uint64_t immediate = 0;
};

// What a message says of itself.
struct Envelope {
  Tag tag{};
  std::uint64_t size = 0;
  std::uint64_t immediate = 0;
  Ticket send{};  // zero unless the sender waits for Done
  Lane lane{};
  bool has_immediate = false;
};

// A payload this small waits inside the receiver's own entry, so announcing it would save nothing.
inline constexpr std::size_t inline_payload = 32;

}  // namespace sluice::matching
