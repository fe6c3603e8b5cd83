// Control frames from anyone, while connections are up and attempts and lookups are under way, with a key or
// without.
#include "tests/fuzz/forger.hpp"

using namespace sluice;
using namespace dataplane;

namespace {

void hear(fuzz::Node& node, fuzz::Forger& forger, fuzz::Input& input) {
  std::string plain = forger.tampered(input);
  plain[offsetof(FrameHeader, flags)] = frame_flag::control;
  const auto [bytes, authentic] = forger.seal(plain, input);
  ControlFrame frame = fuzz::control_frame(bytes);
  // Damage may have made it a data frame, and the engine passes on none that is too small for a Reset.
  const bool stray = (load<FrameHeader>(frame.bytes.data()).flags & frame_flag::control) == 0;
  if (stray && frame.size < reset_frame_size + (node.config.keys ? tag_size : 0)) return;
  frame.remote = {Ipv4{input.next() % 4U}, default_port};
  node.handshaker.handle(frame, node.now);

  std::size_t replied = 0;
  for (const Decision& decision : node.handshaker.decisions()) {
    if (const auto* const reply = std::get_if<ControlFrame>(&decision)) replied += reply->size;
  }
  // A sealed Reset has the node say Hello again: to a peer that it is connected to, not to whoever sent that.
  const bool doubts = authentic && node.config.keys && plain[sizeof(FrameHeader)] == raw(ChunkKind::reset);
  fuzz::expect(replied <= (doubts ? hello_frame_size + tag_size : frame.size),
               "a reply no larger than its cause");
}

// Has the peer refuse the node's first Hello, which comes back to it under a key that it cannot have.
void provoke_refusal(fuzz::Pair& pair) {
  ControlFrame hello = fuzz::control_frame(pair.first.wire.sent.front());
  hello.bytes[offsetof(FrameHeader, flags)] |= std::byte{frame_flag::sealed};
  hello.bytes[hello.size - 1] ^= std::byte{1};
  pair.second.handshaker.handle(hello, pair.second.now);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  fuzz::Input input(data, size);
  fuzz::Pair pair(input);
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
  provoke_refusal(pair);
  pair.second.run(2);
  pair.second.engine.shut_down();
  pair.second.run(1);
  fuzz::Forger forger(pair.second, node);
  forger.keep_only_control_frames();
  node.wire.far_end = nullptr;
  while (!input.empty()) {
    hear(node, forger, input);
    const std::uint8_t choice = input.next();
    if (choice >= 248 && pair.keys)
      node.handshaker.rekey(fuzz::keys_of_generation(fuzz::first_generation + 1));
    node.run(1, std::chrono::microseconds(1U << choice % 24));
  }
  pair.hand_over();
  return 0;
}
