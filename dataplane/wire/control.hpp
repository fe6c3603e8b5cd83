// What an engine and its handshaker say to each other. All of it is trivially copyable, so that a host
// can run the two on different threads with a queue each way. Queues must keep order, and may drop only
// a ControlFrame.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <variant>

#include "core/channel.hpp"
#include "core/time.hpp"
#include "dataplane/frag/fragment.hpp"
#include "dataplane/wire/format.hpp"

namespace sluice::dataplane {

// A handshake or lookup frame, coming or going; or the header of a frame for an unknown connection.
struct ControlFrame {
  RailIndex rail = 0;
  NetAddress remote;
  std::uint8_t flow = 0;  // going
  std::uint16_t size = 0;
  std::array<std::byte, 256> bytes{};

  // Of the first `size` bytes, or as many of them as fit.
  static ControlFrame copy_of(RailIndex rail, const Fragment& fragment, std::size_t size) {
    ControlFrame frame{.rail = rail, .remote = fragment.remote};
    frame.size = static_cast<std::uint16_t>(std::min(size, frame.bytes.size()));
    std::copy_n(fragment.data, frame.size, frame.bytes.begin());
    return frame;
  }

  [[nodiscard]] EngineIndex source_engine() const { return load<FrameHeader>(bytes.data()).source_engine; }

  [[nodiscard]] Bytes body() const { return Bytes(bytes).first(size).subspan(sizeof(FrameHeader)); }

  void write_to(Fragment& fragment) const {
    std::copy_n(bytes.begin(), size, fragment.data);
    fragment.size = size;
    fragment.remote = remote;
    fragment.flow = flow;
  }
};

static_assert(sizeof(FrameHeader) + tag_size + sizeof(ChunkHeader) +
                  std::max(sizeof(chunk::Hello), sizeof(chunk::Lookup) + max_name_size) <=
              sizeof ControlFrame::bytes);

// A lookup of this name is sent once, and ends at any answer. It shows whether a node is there, and how far.
inline constexpr std::string_view ping_name = "sluice-ping";

class Name {
 public:
  Name() = default;
  explicit Name(std::string_view text)
      : size_(static_cast<std::uint8_t>(std::min(text.size(), max_name_size))) {
    std::copy_n(text.begin(), size_, text_.begin());
  }

  [[nodiscard]] std::string_view view() const {
    return {text_.data(), std::min<std::size_t>(size_, max_name_size)};
  }

 private:
  std::uint8_t size_ = 0;
  std::array<char, max_name_size> text_{};
};

// A port, among those of all the node's engines.
struct NodePort {
  EngineIndex engine = 0;
  PortId id{};

  friend bool operator==(const NodePort&, const NodePort&) = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const NodePort& port) {
    return Hash::combine(std::move(hash), port.engine, port.id);
  }
};

// Where an engine is said to be.
struct Site {
  NetAddress remote;
  EngineIndex engine = 0;

  friend bool operator==(const Site&, const Site&) = default;
};

// What the two ends agreed about one path.
struct PathPlan {
  NetAddress remote;
  RailIndex rail = 0;
  std::uint16_t frame_size = 0;
  std::uint32_t remote_receive_bytes = 0;
};

struct PathPlans {
  std::array<PathPlan, max_paths> paths{};
  std::uint8_t count = 0;
  PathId proven = 0;  // the one that the handshake took
};

namespace ask {

struct Connect {
  Incarnation peer{};
  Site site;
};

// The engine has dropped a connection.
struct Forget {
  ConnectionId connection{};
  Errc cause = Errc::ok;
};

struct Publish {
  NodePort port;
  Cookie cookie{};
  Name name;
  std::uint64_t token = 0;
  Locator locator;
};

// With an empty name, the port has gone: all its names and lookups go too.
struct Unpublish {
  NodePort port;
  Name name;
};

struct Lookup {
  NodePort port;
  Cookie cookie{};
  Name name;
  std::uint64_t token = 0;
  NetAddress node;
  Duration patience{};
};

}  // namespace ask

namespace decide {

struct Established {
  ConnectionId local_id{};
  ConnectionId remote_id{};
  Incarnation peer{};
  EngineIndex remote_engine = 0;
  std::uint64_t local_challenge = 0;
  std::uint64_t remote_challenge = 0;
  PathPlans plans;
};

// The peer has reset or replaced a connection.
struct Broken {
  ConnectionId connection{};
  Errc cause = Errc::ok;
};

// At that site. Another channel may have been told of another.
struct Unreachable {
  Incarnation peer{};
  Site site;
  Errc cause = Errc::ok;
};

struct Answer {
  NodePort port;
  Cookie cookie{};
  Errc error = Errc::ok;
  Locator locator;
};

struct Rekey {
  Keyring keys;
};

}  // namespace decide

using Question =
    std::variant<ControlFrame, ask::Connect, ask::Forget, ask::Publish, ask::Unpublish, ask::Lookup>;
using Decision = std::variant<ControlFrame, decide::Established, decide::Broken, decide::Unreachable,
                              decide::Answer, decide::Rekey>;

// Each engine has its own handshaker, but names belong to the node, and the first keeps them all. These say
// which handshaker takes a question that engine `from` asked, and which engine a decision of handshaker
// `from`.
inline EngineIndex recipient(const Question& question, EngineIndex from) {
  const bool naming = std::holds_alternative<ask::Publish>(question) ||
                      std::holds_alternative<ask::Unpublish>(question) ||
                      std::holds_alternative<ask::Lookup>(question);
  return naming ? 0 : from;
}
inline EngineIndex recipient(const Decision& decision, EngineIndex from) {
  const auto* const answer = std::get_if<decide::Answer>(&decision);
  return answer != nullptr ? answer->port.engine : from;
}

static_assert(std::is_trivially_copyable_v<Question> && std::is_trivially_copyable_v<Decision>);

}  // namespace sluice::dataplane
