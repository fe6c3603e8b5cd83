// What the two halves of the handshaker share: the rails' descriptions, randomness and the way out.
#pragma once

#include <algorithm>
#include <vector>

#include "dataplane/crypto/control_cipher.hpp"
#include "dataplane/wire/config.hpp"
#include "dataplane/wire/control.hpp"
#include "dataplane/wire/frame.hpp"
#include "hw/driver.hpp"

namespace sluice::dataplane {

struct HandshakerImage;

// When to ask again, and when to give up. Only the intervals count, so our own pause does not.
class Retry {
 public:
  Retry() = default;
  explicit Retry(Duration waited) : waited_(waited) {}

  [[nodiscard]] Duration waited() const { return waited_; }

  // Returns the wait before the next try.
  Duration next() {
    const Duration wait = std::clamp(waited_ / 2, first, longest);
    waited_ += wait;
    ++tries_;
    return wait;
  }

  // After a few tries, every other one leaves by another source port, in case its way drops everything.
  [[nodiscard]] std::uint8_t flow() const {
    return static_cast<std::uint8_t>(tries_ < 3 || tries_ % 2 == 0 ? 0 : tries_ / 2 % flow_count);
  }

  [[nodiscard]] bool outlasted(Duration patience) const {
    return patience != Duration::zero() && waited_ >= patience;
  }

 private:
  static constexpr Duration first = std::chrono::milliseconds(2);
  static constexpr Duration longest = std::chrono::milliseconds(100);

  Duration waited_{};
  std::uint32_t tries_ = 0;
};

// Where a control frame goes.
struct Destination {
  RailIndex rail = 0;
  NetAddress remote;
  EngineIndex engine = 0;
  std::uint8_t flow = 0;
};

inline Destination sender_of(const ControlFrame& frame) {
  return {frame.rail, frame.remote, frame.source_engine()};
}

// Nobody listens on the port of any flow but the first. The answer leaves by that flow too, since the first
// may have failed in either direction.
inline Destination sender_of(const ControlFrame& frame, std::uint8_t flow, std::uint16_t listening_port) {
  Destination sender = sender_of(frame);
  if (flow != 0) sender.remote.port = listening_port;
  sender.flow = flow;
  return sender;
}

class Outbox {
 public:
  Outbox(const EngineConfig& config, std::span<hw::Driver* const> rails, std::vector<Decision>& decisions)
      : config_(config), decisions_(decisions) {
    for (const hw::Driver* rail : rails) rails_.push_back(rail->info());
  }

  [[nodiscard]] const EngineConfig& config() const { return config_; }
  [[nodiscard]] const std::vector<hw::RailInfo>& rails() const { return rails_; }

  // The way to the node's own engines comes after the devices.
  [[nodiscard]] RailIndex local_rail() const { return static_cast<RailIndex>(rails_.size()); }

  // The rail on the same subnet, or else the first, which may have a gateway.
  [[nodiscard]] RailIndex rail_towards(Ipv4 ip) const {
    const auto found = std::find_if(rails_.begin(), rails_.end(), [&](const hw::RailInfo& rail) {
      return Subnet{rail.address.ip, rail.prefix}.contains(ip);
    });
    return found == rails_.end() ? 0 : static_cast<RailIndex>(found - rails_.begin());
  }

  // Unpredictable without the seed, and repeatable with it.
  std::uint64_t draw() {
    ++draws_;
    return keyed_hash(config_.seed, std::as_bytes(std::span(&draws_, 1)));
  }

  void decide(const Decision& decision) { decisions_.push_back(decision); }

  // Whether frames on that rail are sealed. Those between a node's own engines never leave its memory.
  [[nodiscard]] bool seals(RailIndex rail) const { return config_.keys && rail != local_rail(); }
  [[nodiscard]] bool made(const Salt& salt) const { return salt.check == salt_for(salt.serial).check; }

  void rekey(const Keyring& keys) {
    config_.keys = keys;
    decide(decide::Rekey{keys});
  }

  template <class Chunk>
  void send(const Destination& to, const Chunk& chunk, Bytes trailing = {}) {
    ControlFrame frame = compose(to, chunk, trailing);
    if (seals(to.rail)) seal_control(config_.keys, salt_for(salt_serial_++), frame);
    decide(frame);
  }
  void refuse(const Destination& to, const chunk::Refusal& refusal) { decide(compose(to, refusal, {})); }

 private:
  template <class Chunk>
  [[nodiscard]] ControlFrame compose(const Destination& to, const Chunk& chunk, Bytes trailing) const {
    ControlFrame frame{.rail = to.rail, .remote = to.remote, .flow = to.flow};
    FrameWriter writer(frame.bytes);
    std::copy(trailing.begin(), trailing.end(), writer.add(chunk, trailing.size()).begin());
    frame.size = static_cast<std::uint16_t>(
        writer.seal({.flags = frame_flag::control, .engine = to.engine, .source_engine = config_.index}));
    return frame;
  }

  // The serial keeps one engine's salts apart, and the seed, which is new in each process, keeps them from
  // all others. Two words are hashed, so that no salt shows a draw.
  [[nodiscard]] Salt salt_for(std::uint64_t serial) const {
    const std::array words{serial, serial};
    return {serial, keyed_hash(config_.seed, std::as_bytes(std::span(words)))};
  }

  EngineConfig config_;
  std::vector<hw::RailInfo> rails_;
  std::vector<Decision>& decisions_;
  std::uint64_t draws_ = 0;
  std::uint64_t salt_serial_ = draw();
};

}  // namespace sluice::dataplane
