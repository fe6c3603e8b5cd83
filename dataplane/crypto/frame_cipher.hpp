// Seals and opens the frames of an engine's connections. The engine's thread owns it.
//
// A frame's key follows from the cluster key, its connection, its direction and its own header. What is held
// here is therefore only a cache: keys change with no exchange, and a successor needs none of it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "dataplane/wire/state.hpp"

namespace sluice::dataplane {

// One key seals no more than this, which is QUIC's limit for AES-GCM (RFC 9001, section 6.6).
inline constexpr std::uint64_t frames_per_key = 1 << 23;

class FrameCipher {
 public:
  explicit FrameCipher(const State& state);
  FrameCipher(const FrameCipher&) = delete;
  FrameCipher& operator=(const FrameCipher&) = delete;
  FrameCipher(FrameCipher&&) = delete;
  FrameCipher& operator=(FrameCipher&&) = delete;
  ~FrameCipher();

  void rekey(const Keyring& keys);

  // Where to compose a frame, with room for the tag. Plain text never enters a device's memory.
  [[nodiscard]] Fragment draft() { return {outgoing_.data()}; }
  void seal(std::uint32_t path, const Fragment& draft, Fragment& sealed);

  // If the frame is authentic, `body` becomes its plain text, which is good until the next call.
  [[nodiscard]] bool open(std::uint32_t path, const FrameHeader& header, Bytes& body);

 private:
  struct CachedKey;
  struct PathKeys;

  PathKeys& keys_of(std::uint32_t path);

  const State& state_;
  Keyring keyring_;
  std::uint32_t salt_;
  std::vector<std::unique_ptr<PathKeys>> by_path_;
  std::unique_ptr<CachedKey> spare_;  // for frames that do not use their path's latest key
  alignas(64) std::array<std::byte, hw::max_frame_size> outgoing_{};
  alignas(64) std::array<std::byte, hw::max_frame_size> incoming_{};
};

}  // namespace sluice::dataplane
