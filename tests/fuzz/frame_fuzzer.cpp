// Frames from a peer that has a connection and says anything at all.
#include "dataplane/wire/frame.hpp"
#include "tests/fuzz/node.hpp"

using namespace sluice;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  fuzz::Input input(data, size);
  fuzz::Pair pair;
  fuzz::Node& node = pair.first;
  node.run(1);
  for (std::uint64_t number = 1000; !input.empty(); ++number) {
    const std::uint8_t choice = input.next();
    dataplane::FrameHeader header{.connection = node.connection, .number = number};
    if (choice % 8 == 0) header = input.next<dataplane::FrameHeader>();
    const Bytes body = input.bytes(input.next());
    std::vector<std::byte> frame(sizeof header + body.size());
    copy_bytes(store(frame.data(), header), body.data(), body.size());
    dataplane::add_checksum(frame);
    if (choice == 0) frame.resize(input.next() % frame.size());
    node.wire.arrive(frame, pair.second.wire.info().address);
    node.run(1, std::chrono::microseconds(1U << choice / 12));
  }
  // No peer may bring about a state that cannot be handed over.
  fuzz::Node(0).restore(node.save());
  return 0;
}
