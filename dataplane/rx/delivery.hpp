// The last step inward: putting a channel's bytes in order, and handing them and its end to the listener.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dataplane/wire/state.hpp"

namespace sluice::dataplane {

// Channels are named by index. Where these return false, the frame must not be acknowledged.
class Delivery {
 public:
  explicit Delivery(State& state) : state_(state) {}

  [[nodiscard]] bool stream(std::uint32_t index, std::uint64_t offset, Bytes bytes);
  [[nodiscard]] bool bulk(std::uint32_t connection, const chunk::Bulk& header, Bytes bytes);

  // The two halves of that. The sink is zero unless it is open to that connection and has such a range, and
  // the second returns whether it filled.
  [[nodiscard]] SinkId find_sink(std::uint32_t connection, const chunk::Bulk& header,
                                 std::uint64_t size) const;
  bool placed(SinkId id, std::uint64_t offset, std::uint64_t size);

  // The peer or the connection has ended the channel.
  void end(std::uint32_t index, Errc cause);

  // Offers held bytes to the listeners that have room again. Returns the work done.
  std::size_t resume();

 private:
  void stall(std::uint32_t index);
  // False if the listener ran out of room.
  bool drain(std::uint32_t index);

  State& state_;
};

}  // namespace sluice::dataplane
