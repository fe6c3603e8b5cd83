// Control frames from anyone, while connections are up and attempts and lookups are under way.
#include "dataplane/wire/frame.hpp"
#include "tests/fuzz/node.hpp"

using namespace sluice;
using namespace dataplane;

namespace {

void hear(fuzz::Node& node, const fuzz::Wire& sender, fuzz::Input& input) {
  ControlFrame frame{.remote = {Ipv4{input.next() % 4U}, default_port}};
  const std::string text = fuzz::tampered_frame(sender, input).substr(0, frame.bytes.size());
  std::ranges::copy(from_blob(text), frame.bytes.begin());
  frame.size = static_cast<std::uint16_t>(text.size());
  frame.bytes[offsetof(FrameHeader, flags)] = std::byte{frame_flag::control};
  node.handshaker.handle(frame, node.now);

  std::size_t replied = 0;
  for (const Decision& decision : node.handshaker.decisions()) {
    if (const auto* const reply = std::get_if<ControlFrame>(&decision)) replied += reply->size;
  }
  fuzz::expect(replied <= frame.size, "a reply no larger than its cause");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  fuzz::Input input(data, size);
  fuzz::Pair pair;
  fuzz::Node& node = pair.first;
  const ipc::Text name{1, {'n'}};
  node.command(ipc::command::Publish{{}, name, {}});
  node.command(ipc::command::Lookup{{}, {Ipv4{3}, default_port}, std::chrono::seconds(1), name, {}});
  node.command(ipc::command::Open{ipc::ChannelName{3},
                                  {.port = default_port, .ip = Ipv4{3}, .incarnation = Incarnation{3}}});
  node.command(ipc::command::Lookup{{}, pair.second.wire.info().address, std::chrono::seconds(1), name, {}});
  node.run(1);

  // The peer answers, asks and resets, and none of that arrives as it was sent.
  pair.second.wire.far_end = nullptr;
  pair.second.command(ipc::command::Publish{{}, name, {}});
  pair.second.command(ipc::command::Lookup{{}, node.wire.info().address, std::chrono::seconds(1), name, {}});
  pair.second.run(2);
  pair.second.engine.shut_down();
  pair.second.run(1);
  std::erase_if(pair.second.wire.sent, [](const std::string& frame) {
    return (load<FrameHeader>(from_blob(frame).data()).flags & frame_flag::control) == 0;
  });
  node.wire.far_end = nullptr;
  while (!input.empty()) {
    hear(node, pair.second.wire, input);
    node.run(1, std::chrono::microseconds(1U << input.next() % 24));
  }
  fuzz::Node(0).restore(node.save());
  return 0;
}
