// How a channel's stream is cut into records. matching/record.hpp and rma/record.hpp say what is in them.
#pragma once

#include <cstdint>
#include <vector>

#include "core/channel.hpp"

namespace sluice {

// Readers skip kinds that they do not know, and bytes past the fields that they do.
enum class RecordKind : std::uint8_t {
  message = 1,  // tag, [immediate word], payload
  announce,     // tag, [immediate word], Announcement, the head of the payload
  pull,
  done,
  withdraw,
  abandon,
  throttle,
  again,  // payload: a message with the tag, and any immediate word, of the channel's last `message`

  // Requests, from the origin of a one-sided operation.
  put = 16,
  get,
  update,
  fetching_update,
  bulk_put,
  bulk_get,
  puts,
  release,
  notice,

  // Answers, on the channel that the request came by.
  applied = 32,
  refused,
  result,
  invite,

  // Between stagers, on the channel of the sink. They count as answers, which either channel may bring.
  lend = 48,
  give_back,
  vouch,
};

struct [[gnu::packed]] RecordHeader {
  static constexpr std::uint8_t kind_mask = 0x3f;

  std::uint8_t kind_and_flags = 0;
  Lane lane{};
  std::uint16_t size = 0;  // counting this header

  [[nodiscard]] RecordKind kind() const { return static_cast<RecordKind>(kind_and_flags & kind_mask); }
  [[nodiscard]] bool plausible() const { return size >= sizeof(RecordHeader) && size <= max_record_size; }
  [[nodiscard]] bool is_message() const {
    return kind() == RecordKind::again || kind() == RecordKind::message;
  }
  [[nodiscard]] bool is_request() const { return kind() >= RecordKind::put && kind() < RecordKind::applied; }
  [[nodiscard]] bool is_answer() const { return kind() >= RecordKind::applied; }
  [[nodiscard]] bool is_staging() const { return kind() >= RecordKind::lend && kind() <= RecordKind::vouch; }
};

// Writes a record that is one struct, which names its kind. Returns the byte after it.
template <class Record>
std::byte* store_record(std::byte* to, const Record& record) {
  return store(store(to, RecordHeader{raw(Record::kind), {}, sizeof(RecordHeader) + sizeof record}), record);
}

// Lengthens `partial` towards `size`, from the front of `bytes`. True once it is that long.
inline bool extend(std::vector<std::byte>& partial, std::size_t size, Bytes& bytes) {
  const std::size_t step = std::min(size - std::min(size, partial.size()), bytes.size());
  partial.insert(partial.end(), bytes.data(), bytes.data() + step);
  bytes = bytes.subspan(step);
  return partial.size() >= size;
}

}  // namespace sluice
