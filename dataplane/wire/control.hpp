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
#include "dataplane/wire/ids.hpp"

namespace sluice::dataplane {

// A handshake or lookup frame, coming or going; or the header of a frame for an unknown connection.
struct ControlFrame {
  RailIndex rail = 0;
  NetAddress remote;
  std::uint16_t size = 0;
  std::array<std::byte, 256> bytes{};

  // Of the first `size` bytes, or as many of them as fit.
  static ControlFrame copy_of(RailIndex rail, const Fragment& fragment, std::size_t size) {
    ControlFrame frame{.rail = rail, .remote = fragment.remote};
    frame.size = static_cast<std::uint16_t>(std::min(size, frame.bytes.size()));
    std::copy_n(fragment.data, frame.size, frame.bytes.begin());
    return frame;
  }

  void write_to(Fragment& fragment) const {
    std::copy_n(bytes.begin(), size, fragment.data);
    fragment.size = size;
    fragment.remote = remote;
  }
};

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

namespace ask {

struct Connect {
  Incarnation peer{};
  NetAddress remote;
};

// The engine has dropped a connection.
struct Forget {
  ConnectionId connection{};
  Errc cause = Errc::ok;
};

struct Publish {
  PortId port{};
  Cookie cookie{};
  Name name;
  std::uint64_t token = 0;
  Locator locator;
};

// With an empty name, the port has gone: all its names and lookups go too.
struct Unpublish {
  PortId port{};
  Name name;
};

struct Lookup {
  PortId port{};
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
  RailIndex rail = 0;
  NetAddress remote;
  std::uint64_t local_challenge = 0;
  std::uint64_t remote_challenge = 0;
  std::uint32_t frame_size = 0;
  std::uint32_t remote_receive_bytes = 0;
};

// The peer has reset or replaced a connection.
struct Broken {
  ConnectionId connection{};
  Errc cause = Errc::ok;
};

struct Unreachable {
  Incarnation peer{};
  Errc cause = Errc::ok;
};

struct Answer {
  PortId port{};
  Cookie cookie{};
  Errc error = Errc::ok;
  Locator locator;
};

}  // namespace decide

using Question =
    std::variant<ControlFrame, ask::Connect, ask::Forget, ask::Publish, ask::Unpublish, ask::Lookup>;
using Decision =
    std::variant<ControlFrame, decide::Established, decide::Broken, decide::Unreachable, decide::Answer>;

static_assert(std::is_trivially_copyable_v<Question> && std::is_trivially_copyable_v<Decision>);

}  // namespace sluice::dataplane
