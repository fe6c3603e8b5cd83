// Fills one frame for a connection: its acknowledgement, then signals, repeats, records and bulk.
#pragma once

#include <cstdint>

#include "dataplane/wire/frame.hpp"
#include "dataplane/wire/state.hpp"

namespace sluice::dataplane {

class Composer {
 public:
  Composer(State& state, Connection& connection, Fragment& fragment, Instant now);

  // False if there was nothing to say.
  bool compose();

  [[nodiscard]] bool repeats_data() const { return repeats_data_; }

 private:
  void add_ack();
  void add_signals();
  void add_repeats();
  void add_records();
  void add_bulk();

  // These write as much of the range as fits, and return how much that was.
  std::size_t write_stream(std::uint32_t index, std::uint64_t offset, std::uint64_t size);
  std::size_t write_bulk(std::uint32_t index, std::uint64_t offset, std::uint64_t size);
  // True once nothing of `content` is left to send.
  bool repeat(Content& content);

  void remember(const Content& content);
  void seal();

  State& state_;
  Connection& connection_;
  Path& path_;
  Fragment& fragment_;
  Instant now_;
  FrameWriter frame_;
  SentChunk* last_ = nullptr;  // null while the frame needs no acknowledgement
  bool ack_now_ = false;
  bool repeats_data_ = false;
};

}  // namespace sluice::dataplane
