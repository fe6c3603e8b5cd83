// Writing and reading frames.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/bytes.hpp"
#include "dataplane/wire/format.hpp"

namespace sluice::dataplane {

std::uint32_t crc32c(Bytes bytes);

inline void add_checksum(MutableBytes frame) {
  store(frame.data(), crc32c(frame.subspan(sizeof FrameHeader::checksum)));
}

// `header` is the frame's.
inline bool has_checksum(Bytes frame, const FrameHeader& header) {
  return header.checksum == crc32c(frame.subspan(sizeof header.checksum));
}

// The engine that a frame is for. The frame is not yet verified, so the node may have no such engine.
inline EngineIndex destination_engine(Bytes frame) {
  return frame.size() < sizeof(FrameHeader) ? 0 : load<EngineIndex>(&frame[offsetof(FrameHeader, engine)]);
}

// The start of an unsealed frame that holds one stream or bulk chunk and nothing else.
template <class Chunk>
struct [[gnu::packed]] LoneChunk {
  FrameHeader header;
  ChunkHeader chunk_header;
  Chunk chunk;
};

class FrameWriter {
 public:
  FrameWriter() = default;
  // It leaves `tag_bytes` after the header unwritten, for the cipher.
  explicit FrameWriter(MutableBytes frame, std::uint32_t tag_bytes = 0)
      : begin_(frame.data()),
        body_(begin_ + sizeof(FrameHeader) + tag_bytes),
        next_(body_),
        end_(begin_ + frame.size()) {}

  [[nodiscard]] bool empty() const { return next_ == body_; }
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(next_ - begin_); }

  // How many bytes could follow such a chunk; zero if not even one could.
  template <class Chunk>
  [[nodiscard]] std::size_t room_after() const {
    constexpr std::size_t overhead = sizeof(ChunkHeader) + sizeof(Chunk);
    const auto left = static_cast<std::size_t>(end_ - next_);
    return left > overhead ? left - overhead : 0;
  }

  // Returns the place for the `trailing` bytes, for which there must be room.
  template <class Chunk>
  MutableBytes add(const Chunk& chunk, std::size_t trailing = 0) {
    next_ = store(next_, ChunkHeader{Chunk::kind, static_cast<std::uint16_t>(sizeof chunk + trailing)});
    next_ = store(next_, chunk) + trailing;
    return {next_ - trailing, trailing};
  }

  // Fills a frame that is too full for another chunk, because segmentation offload needs equal sizes.
  void pad_if_nearly_full() {
    if (next_ != end_ && room_after<chunk::Credit>() == 0) pad();
  }
  // Nothing can be added afterwards.
  void pad_to(std::size_t least) {
    end_ = std::clamp(begin_ + least, next_, end_);
    pad();
  }
  void pad() {
    std::fill(next_, end_, std::byte{raw(ChunkKind::padding)});
    next_ = end_;
  }

  // Returns the frame's size.
  std::uint32_t seal(const FrameHeader& header) {
    add_checksum({begin_, finish(header)});
    return size();
  }
  // The same, but the caller must still `add_checksum`.
  std::uint32_t finish(const FrameHeader& header) {
    store(begin_, header);
    return size();
  }

 private:
  std::byte* begin_ = nullptr;
  std::byte* body_ = nullptr;
  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
};

// Takes the header off a frame. False if the frame is short, of another version or damaged. On a
// `keyed` rail a data frame has no checksum, and the caller must still have the cipher open it.
[[nodiscard]] inline bool take_verified_header(Bytes& frame, FrameHeader& header, bool keyed = false) {
  const Bytes whole = frame;
  if (!take(frame, header) || header.version != wire_version) return false;
  if (keyed && (header.flags & frame_flag::control) == 0) return (header.flags & frame_flag::sealed) != 0;
  return has_checksum(whole, header);
}

struct ChunkView {
  ChunkKind kind{};
  Bytes body;
};

// Takes the next chunk off a frame's body; nothing at its end, or where a chunk overruns it. In the
// first case `body` is left empty.
inline std::optional<ChunkView> take_chunk(Bytes& body) {
  if (body.empty() || body.front() == std::byte{raw(ChunkKind::padding)}) {
    body = {};
    return std::nullopt;
  }
  ChunkHeader header;
  Bytes rest = body;
  if (!take(rest, header) || header.size > rest.size()) return std::nullopt;
  body = rest.subspan(header.size);
  return ChunkView{header.kind, rest.first(header.size)};
}

}  // namespace sluice::dataplane
