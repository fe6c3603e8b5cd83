// Fills frames for a path, each with its acknowledgement, then signals, records and bulk. What was lost goes
// before what is new.
#pragma once

#include <cstdint>

#include "dataplane/wire/frame.hpp"
#include "dataplane/wire/state.hpp"

namespace sluice::dataplane {

class Composer {
 public:
  Composer(State& state, std::uint32_t path, Instant now);

  // False if there was nothing to say. The caller adds the checksum, or seals it.
  bool compose(Fragment& fragment);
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

  void remember(const Content& content);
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
