// A state that was really reached and then damaged. It must be refused, or else be safe to run.
#include "tests/fuzz/node.hpp"

using namespace sluice;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  fuzz::Input input(data, size);
  fuzz::Pair pair;
  for (int steps = input.next() % 8; steps > 0; --steps) pair.act(input);
  pair.first.run(1);
  std::string bytes = mgmt::encode(mgmt::Estate{.cores = {pair.first.save()}});
  while (!input.empty()) {
    const std::size_t at = input.next<std::uint32_t>() % bytes.size();
    const std::uint8_t choice = input.next();
    const std::string patch = to_blob(input.bytes(choice % 9));
    bytes.replace(at, choice < 240 ? patch.size() : choice - 240, patch);
    if (bytes.empty()) return 0;
  }

  fuzz::Node successor(0);
  try {
    const auto estate = mgmt::decode<mgmt::Estate>(from_blob(bytes));
    if (estate.cores.empty()) return 0;
    successor.restore(estate.cores.front());
  } catch (const Error&) {
    return 0;
  }
  successor.wire.far_end = &pair.second.wire;
  pair.second.wire.far_end = &successor.wire;
  for (int pass = 0; pass < 12; ++pass) {
    successor.run(1, std::chrono::microseconds(1U << 2 * pass));
    pair.second.run(1);
  }
  return 0;
}
