// Frames as they crossed a network, and what can be told from them without a key.
#pragma once

#include <gtest/gtest.h>

#include <set>
#include <tuple>
#include <vector>

#include "core/net_address.hpp"
#include "dataplane/wire/format.hpp"

namespace sluice::test {

struct SeenFrame {
  NetAddress from;
  NetAddress to;
  std::vector<std::byte> bytes;

  [[nodiscard]] dataplane::FrameHeader header() const { return load<dataplane::FrameHeader>(bytes.data()); }
  [[nodiscard]] bool has(std::uint8_t flag) const { return (header().flags & flag) != 0; }
  [[nodiscard]] bool is_refusal() const {
    using namespace dataplane;
    return header().flags == frame_flag::control &&
           load<ChunkKind>(&bytes[sizeof(FrameHeader)]) == ChunkKind::refusal;
  }
};

using Recording = std::vector<SeenFrame>;

inline bool shows(const Recording& frames, Bytes secret) {
  return std::ranges::any_of(frames, [&](const SeenFrame& frame) {
    return memmem(frame.bytes.data(), frame.bytes.size(), secret.data(), secret.size()) != nullptr;
  });
}

// These fields choose a frame's key and nonce. The salt of a data frame is left out, as only a second
// defence.
inline void expect_sealed_under_fresh_nonces(const Recording& frames) {
  std::set<std::tuple<Ipv4, dataplane::ConnectionId, int, std::uint64_t>> used;
  EXPECT_FALSE(frames.empty());
  for (const SeenFrame& frame : frames) {
    const dataplane::FrameHeader header = frame.header();
    if (frame.is_refusal()) continue;
    ASSERT_TRUE(frame.has(dataplane::frame_flag::sealed));
    ASSERT_TRUE(used.insert({frame.to.ip, dataplane::ConnectionId{header.connection}, header.path(),
                             std::uint64_t{header.number}})
                    .second);
  }
}

}  // namespace sluice::test
