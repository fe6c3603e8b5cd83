// One side's handle on a copy that two processes make together by cross-memory attach. The sender claims
// chunks from the front and the receiver from the back, in a shared slot, so either can finish alone.
// One thread at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "client/same_host/peer_process.hpp"
#include "core/channel.hpp"

namespace sluice::client::same_host {

class SharedCopy {
 public:
  enum class Progress : std::uint8_t {
    waiting,    // for the other side to start, or to finish its chunk
    claimable,  // there are chunks left
    complete,
    stopped,
    replaced,  // the receiver has reused the slot, or somebody has scribbled on it
  };

  // For the receiver. `generation` differs from the slot's recent ones.
  static SharedCopy offer(std::byte* slot, std::uint32_t generation, SinkId sink, MutableBytes buffer);

  // For the sender. Nothing unless the slot offers that sink, and `bytes` fill it exactly.
  static std::optional<SharedCopy> start(std::byte* slot, SinkId sink, Bytes bytes);

  [[nodiscard]] Progress progress() const;

  // Copies about `most` bytes, if any are unclaimed. False if that failed; they are unclaimed again.
  [[nodiscard]] bool copy_chunk(PeerProcess& peer, std::size_t most) const;

  // On return the peer no longer touches this side's buffer. It may wait for one system call of the peer.
  void stop(const PeerProcess& peer) const;

 private:
  enum class Side : std::uint8_t { sender, receiver };
  struct State;

  SharedCopy(std::byte* slot, Side side, std::uint32_t generation, Bytes buffer);

  [[nodiscard]] State load_state() const;
  bool change_state(State& expected, const State& desired) const;
  [[nodiscard]] Progress progress_in(const State& state) const;
  [[nodiscard]] std::size_t units() const { return (buffer_.size() + unit_ - 1) / unit_; }
  void end_claim(std::uint16_t units_returned) const;

  std::byte* slot_;
  Bytes buffer_;
  std::size_t unit_;  // claims count in these
  std::uint32_t generation_;
  Side side_;
};

}  // namespace sluice::client::same_host
