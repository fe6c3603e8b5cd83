// Fills frames for a path, each with its acknowledgement, then signals, records and bulk. What was lost goes
// before what is new.
#pragma once

#include <cstdint>

#include "dataplane/tx/burst.hpp"
#include "dataplane/wire/frame.hpp"
#include "dataplane/wire/state.hpp"

namespace sluice::dataplane {

class Composer {
 public:
  Composer(State& state, std::uint32_t path, Instant now);

  // False if there was nothing to say. The caller adds the checksum, or seals it.
  bool compose(Fragment& fragment);
  // Adds what `compose` would, for as long as that is full frames of one push or one stream, but more
  // cheaply.
  void compose_run(Burst& burst);
  // A frame with that alone.
  void compose(Fragment& fragment, const chunk::Pair& signal);

 private:
  // What may go into the next frame.
  struct Plan {
    bool signals = false;
    bool records = false;
    bool small_records = false;  // if not `records`
    bool bulk = false;
  };

  [[nodiscard]] Plan plan();
  [[nodiscard]] bool small_repeat_is_next() const;
  bool find_small_records();
  void begin(Fragment& fragment, std::uint32_t size);
  void add_size_probe(Fragment& fragment);
  void add_data(const Plan& allowed);

  void add_ack();
  void add_signals();
  void add_repeats(SentQueue& lost);
  void add_first_repeat(SentQueue& lost);
  void add_next_records();
  void add_records();
  void add_bulk();

  // These write as much of the range as fits, and return how much that was.
  std::size_t write_stream(Activity& activity, std::uint64_t offset, std::uint64_t size);
  std::size_t write_bulk(std::uint32_t index, std::uint64_t offset, std::uint64_t size);
  // True once nothing of `content` is left to send.
  bool repeat(Content& content);

  void add_bulk_run(Burst& burst);
  void add_stream_run(Burst& burst);
  // `read(offset, into)` fetches from `content`'s owner. Returns how much of `size` was written.
  template <class Chunk, class Read>
  std::uint64_t write_run(Burst& burst, Chunk chunk, Content content, std::uint64_t size, Read read);

  [[nodiscard]] std::uint32_t full_frame_size() const {
    return std::min(path_.frame_limit.bytes(), path_.window.largest_frame());
  }
  [[nodiscard]] chunk::Bulk bulk_header(const Push& push, std::uint64_t offset) const {
    return {index_of(state_.channels.at(push.channel).remote), push.sink, push.sink_offset + offset};
  }
  [[nodiscard]] FrameHeader next_header(bool ack_now) const {
    return {.flags = static_cast<std::uint8_t>((ack_now ? frame_flag::ack_now : 0) |
                                               (path_.source_port.searching() ? frame_flag::unheard : 0)),
            .engine = connection_.site.engine,
            .source_engine = state_.config.index,
            .path_and_epoch = path_.id,
            .connection = connection_.remote_id,
            .number = path_.next_number};
  }
  [[gnu::always_inline]] SentChunk& remember(const Content& content) {
    if (path_.in_flight.empty()) path_.quiet_since = now_;
    const auto entry = state_.sent.emplace(content, path_.next_number, now_, path_.source_port.flow());
    path_.in_flight.push_back(state_.sent, index_of(entry.id));
    last_ = &entry.value;
    return entry.value;
  }
  void seal(Fragment& fragment);

  State& state_;
  Path& path_;
  Connection& connection_;
  Instant now_;
  bool leads_;
  std::uint32_t tag_bytes_;
  std::uint32_t stripe_limit_;

  FrameWriter frame_;
  SentChunk* last_ = nullptr;  // null while the frame needs no acknowledgement
  bool ack_now_ = false;
  bool repeats_data_ = false;
};

}  // namespace sluice::dataplane
