#include "dataplane/tx/transmitter.hpp"

#include "dataplane/tx/composer.hpp"

namespace sluice::dataplane {
namespace {

void hand_over(Rail& rail, std::span<const Fragment> frames) {
  if (frames.empty()) return;
  std::uint64_t bytes = 0;
  for (const Fragment& fragment : frames) bytes += fragment.size;
  rail.driver->transmit(frames.size());
  rail.counters.tx_frames.add(frames.size());
  rail.counters.tx_bytes.add(bytes);
}

}  // namespace

std::size_t Transmitter::fill_burst(Rail& rail, Instant now) {
  const std::span<Fragment> burst = rail.driver->reserve();
  std::size_t used = 0;
  while (used < burst.size() && !rail.ready.empty()) {
    const std::uint32_t index = rail.ready.pop_front(state_.connections);
    for (; used < burst.size(); ++used) {
      Composer composer(state_, state_.connections.at(index), burst[used], now);
      if (!composer.compose()) break;
      if (composer.repeats_data()) rail.counters.retransmitted_frames.add();
      // One frame behind, so that the CPU works this out while it is still copying into the newest.
      if (used != 0) add_checksum({burst[used - 1].data, burst[used - 1].size});
    }
    if (used == burst.size()) state_.wake(index);
    recovery_.set_timer(index);
  }
  if (used != 0) add_checksum({burst[used - 1].data, burst[used - 1].size});
  hand_over(rail, burst.first(used));
  return used;
}

void Transmitter::transmit(const ControlFrame& frame) {
  Rail& rail = state_.rails[frame.rail];
  const std::span<Fragment> burst = rail.driver->reserve();
  if (burst.empty()) return;
  frame.write_to(burst[0]);
  hand_over(rail, burst.first(1));
}

}  // namespace sluice::dataplane
