// The way in: validates frames, drops repeats, acts on each chunk, and decides when to acknowledge.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dataplane/rx/delivery.hpp"
#include "dataplane/wire/state.hpp"

namespace sluice::dataplane {

// The sending half, as far as the receiving half knows it.
class AckHandler {
 public:
  virtual void acknowledged(std::uint32_t path, const chunk::Ack& ack, Bytes ranges, Instant now) = 0;

 protected:
  ~AckHandler() = default;
};

class Receiver {
 public:
  Receiver(State& state, Delivery& delivery, AckHandler& acks)
      : state_(state), delivery_(delivery), acks_(acks) {}

  // One burst. Returns the number of frames.
  std::size_t receive(Rail& rail, Instant now);

 private:
  struct Arrival {
    std::uint32_t connection;
    std::uint32_t path;
    Instant now;
  };

  void frame(Rail& rail, const Fragment& fragment, Instant now);
  // The short cut for frames that follow each other with nothing but the next bytes of one sink. Returns how
  // many it took, and leaves any that is not plainly such a frame to `frame`.
  std::size_t bulk_run(std::span<const Fragment> frames, Instant now);
  void to_handshaker(const Rail& rail, const Fragment& fragment);
  // For frames that ask for an acknowledgement.
  void owe_ack(const Arrival& arrival, std::uint32_t bytes, bool congested, std::uint8_t flags,
               bool in_order);

  // Each returns false if the frame must not be acknowledged.
  bool dispatch(const Arrival& arrival, ChunkView view);
  template <class Chunk>
  bool parse(const Arrival& arrival, Bytes body);
  bool on(const Arrival& arrival, const chunk::Ack& ack, Bytes ranges);
  bool on(const Arrival& arrival, const chunk::Open& open, Bytes);
  bool on(const Arrival& arrival, const chunk::Credit& news, Bytes);
  bool on(const Arrival& arrival, const chunk::Close& close, Bytes);
  bool on(const Arrival& arrival, const chunk::Stream& header, Bytes bytes);
  bool on(const Arrival& arrival, const chunk::Bulk& header, Bytes bytes);
  bool on(const Arrival& arrival, const chunk::Pair& signal, Bytes);

  // Null unless the channel exists and belongs to this frame's connection.
  [[nodiscard]] Channel* find_channel(const Arrival& arrival, ChannelId id) const;

  State& state_;
  Delivery& delivery_;
  AckHandler& acks_;
};

}  // namespace sluice::dataplane
