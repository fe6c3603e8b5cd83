// What happens to sent chunks: acknowledgement, loss, probes, and giving up on a silent peer (RFC 9002).
#pragma once

#include <cstdint>

#include "dataplane/wire/state.hpp"

namespace sluice::dataplane {

// Paths are named by index.
class Recovery {
 public:
  explicit Recovery(State& state) : state_(state) {}

  void acknowledged(std::uint32_t index, const chunk::Ack& ack, Bytes ranges, Instant now);

  // The path's timer has fired. False if its connection is unused or its peer silent: the caller must drop
  // it.
  [[nodiscard]] bool expire(std::uint32_t index, Instant now);

  void set_timer(std::uint32_t index);

  // The peer has those bytes. The push may have gone.
  void confirm_bulk(PushId id, std::uint64_t offset, std::uint64_t size);

 private:
  // Takes what the acknowledgement covers out of the path's flight.
  CongestionWindow::Feedback settle(Path& path, const chunk::Ack& ack, Bytes ranges, Instant now);
  void confirm(const Content& content, Instant now);
  void detect_losses(Path& path, Instant now);

  // How long after `quiet_since` the path is probed.
  [[nodiscard]] Duration patience(const Path& path) const;
  void probe(std::uint32_t index, Instant now);
  void forget_pings(Path& path);

  State& state_;
};

}  // namespace sluice::dataplane
