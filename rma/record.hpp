// The records of one-sided operations, as docs/protocol.md describes them. Packed, little-endian.
#pragma once

#include <cstdint>

#include "core/record.hpp"
#include "rma/step.hpp"

namespace sluice::rma {

// Numbers an origin's requests on one channel. It wraps.
using Serial = std::uint32_t;

// What an origin may have unanswered on one channel. The executor fails one that makes it hold more.
namespace window {
inline constexpr std::size_t requests = 1 << 15;
inline constexpr std::size_t result_bytes = 256 << 10;
inline constexpr std::size_t bulk = 64;
}  // namespace window

// The most that one request, or its result, carries in a record.
inline constexpr std::size_t max_inline_bytes = 16 << 10;

// Sinks and pushes report to the route's one listener. Table ids are small, so these bits of a cookie are
// free to say whose it is.
inline constexpr std::uint64_t origin_cookie = std::uint64_t{1} << 31U;
inline constexpr std::uint64_t executor_cookie = std::uint64_t{1} << 30U;

namespace record {

// In a request's header, in place of the lane.
namespace flag {
inline constexpr std::uint8_t shaped = 1;      // a Shape follows the Request
inline constexpr std::uint8_t unfinished = 2;  // not the last step of its operation
inline constexpr std::uint8_t notifies = 4;  // the next record is a Notice, to be dropped if this is refused
}  // namespace flag

// Begins each request that names a region. The rest of a put is its bytes.
struct [[gnu::packed]] Request {
  Serial serial = 0;
  Key key{};
  std::uint64_t offset = 0;
};

// The rest of a get or an update. An update's operands follow, and then the values to compare.
struct [[gnu::packed]] Operands {
  std::uint16_t size = 0;
  Op op = Op::read;
  Number type = Number::u8;
};

// The rest of a bulk get or put. A get names the sink to push to.
struct [[gnu::packed]] Bulk {
  std::uint64_t size = 0;
  SinkId sink{};
};

// The rest of `puts` is these, each followed by its bytes. They have consecutive serials.
struct [[gnu::packed]] Put {
  std::int32_t distance = 0;  // from the request's offset
  std::uint8_t size = 0;
};

// The origin has finished with a bulk get, or gives up a bulk put.
struct [[gnu::packed]] Release {
  static constexpr RecordKind kind = RecordKind::release;
  Serial serial = 0;
};

// Becomes an empty message.
struct [[gnu::packed]] Notice {
  static constexpr RecordKind kind = RecordKind::notice;
  std::uint8_t has_immediate = 0;
  std::uint8_t as_completion = 0;
  Lane lane{};
  Tag tag{};
  std::uint64_t immediate = 0;
};

// Consecutive requests that fetch nothing have been applied.
struct [[gnu::packed]] Applied {
  static constexpr RecordKind kind = RecordKind::applied;
  Serial first = 0;
  std::uint32_t count = 0;
};

struct [[gnu::packed]] Refused {
  static constexpr RecordKind kind = RecordKind::refused;
  Serial serial = 0;
  Errc error = Errc::ok;
};

// A result is a Serial, and then the bytes.

// Asks for the next `size` bytes of a bulk put.
struct [[gnu::packed]] Invite {
  static constexpr RecordKind kind = RecordKind::invite;
  Serial serial = 0;
  SinkId sink{};
  std::uint64_t size = 0;
};

}  // namespace record

template <class Record>
inline constexpr std::size_t record_size = sizeof(RecordHeader) + sizeof(Record);

}  // namespace sluice::rma
