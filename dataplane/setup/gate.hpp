// What a control frame must pass before the handshaker believes it: the right key, and not having been seen
// before. A sender with another key, or none, is refused, and both ends log why.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <utility>

#include "dataplane/setup/outbox.hpp"

namespace sluice::dataplane {

class Gate {
 public:
  // A refusal cannot be authenticated, so the real peer is given this long to answer instead.
  static constexpr Duration grace = std::chrono::milliseconds(300);

  explicit Gate(Outbox& outbox) : outbox_(outbox) {}

  // Leaves an admitted frame as plain text.
  [[nodiscard]] bool admit(ControlFrame& frame, Instant now);

  // Whether that node has been refusing this one's key, or its lack of one.
  [[nodiscard]] bool refused_by(NetAddress node, Instant now) const;

 private:
  using AddressKey = std::pair<Ipv4, std::uint16_t>;

  [[nodiscard]] bool is_fresh(const Salt& salt);
  void refuse(const ControlFrame& frame, const FrameHeader& header, Instant now);
  void on_refusal(NetAddress node, const chunk::Refusal& refusal, Instant now);
  [[nodiscard]] bool worth_logging(Ipv4 ip, bool refused_here, Instant now);

  Outbox& outbox_;
  absl::flat_hash_set<std::uint64_t> salts_;
  absl::flat_hash_set<std::uint64_t> older_salts_;
  absl::flat_hash_map<AddressKey, Instant> last_refusal_;
  absl::flat_hash_set<std::pair<Ipv4, bool>> logged_;
  Instant logged_until_{};
};

}  // namespace sluice::dataplane
