// Control frames from anyone, while connections are up and attempts and lookups are under way.
#include "dataplane/wire/frame.hpp"
#include "tests/fuzz/node.hpp"

using namespace sluice;
using namespace dataplane;

namespace {

void hear(fuzz::Node& node, fuzz::Input& input) {
  ControlFrame frame{.remote = {Ipv4{input.next() % 4U}, default_port}};
  const Bytes body = input.bytes(input.next() % (frame.bytes.size() - sizeof(FrameHeader)));
  const FrameHeader header{.flags = frame_flag::control,
                           .source_engine = static_cast<EngineIndex>(input.next() % 2)};
  copy_bytes(store(frame.bytes.data(), header), body.data(), body.size());
  frame.size = static_cast<std::uint16_t>(sizeof header + body.size());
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
  node.run(1);
  while (!input.empty()) {
    hear(node, input);
    node.run(1, std::chrono::microseconds(1U << input.next() % 24));
  }
  fuzz::Node(0).restore(node.save());
  return 0;
}
