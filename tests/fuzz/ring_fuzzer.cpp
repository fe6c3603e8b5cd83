// A client that writes any commands, and scribbles over its rings.
#include "tests/fuzz/node.hpp"

using namespace sluice;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  namespace segment = ipc::client_segment;
  fuzz::Input input(data, size);
  fuzz::Pair pair(input);
  while (!input.empty()) {
    if (const std::uint8_t choice = input.next(); choice < 224) {
      pair.act(input);
    } else {
      const std::size_t start = choice % 2 == 0 ? 0 : segment::events;
      store(pair.first.segment() + start + input.next<std::uint16_t>() % 512 * 8,
            input.next<std::uint64_t>());
    }
  }
  pair.run(4);
  pair.hand_over();
  fuzz::expect(pair.second.save().poller.ports.size() == 1, "the other client to stay attached");
  return 0;
}
