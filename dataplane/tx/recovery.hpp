// What happens to sent chunks: acknowledgement, loss, probes, and giving up on a silent peer (RFC 9002).
#pragma once

#include <cstdint>

#include "dataplane/wire/state.hpp"

namespace sluice::dataplane {

// Connections are named by index.
class Recovery {
 public:
  explicit Recovery(State& state) : state_(state) {}

  void acknowledged(std::uint32_t index, const chunk::Ack& ack, Bytes ranges, Instant now);

  // The connection's timer has fired. False if it is unused or its peer silent: the caller must drop it.
  [[nodiscard]] bool expire(std::uint32_t index, Instant now);

  void set_timer(std::uint32_t index);

 private:
  // How long after `quiet_since` the path is probed.
  [[nodiscard]] Duration patience(const Path& path) const;
  void confirm(const Content& content);
  void detect_losses(Connection& connection, Instant now);
  void probe(Connection& connection);

  State& state_;
};

}  // namespace sluice::dataplane
