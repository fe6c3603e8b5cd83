// A state that was really reached and then damaged. It must be refused, or else be safe to run.
#include "tests/fuzz/node.hpp"

using namespace sluice;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  fuzz::Input input(data, size);
  fuzz::Pair pair(input);
  for (int steps = input.next() % 8; steps > 0; --steps) pair.act(input);
  pair.first.run(1);
  std::string bytes = mgmt::encode(mgmt::Estate{.cores = {pair.first.save()}});
  while (!input.empty()) fuzz::tamper(bytes, input);

  fuzz::Node successor(0, pair.keys);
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
