#include "dataplane/rdma/devices.hpp"

namespace sluice::dataplane::rdma {

Devices::Devices(const State& state) : state_(state) {
  for (const Rail& rail : state.rails) {
    hw::Rdma* const device = by_rail_.emplace_back(rail.driver->open_rdma()).get();
    if (device == nullptr) continue;
    all_.push_back(device);
    const hw::RdmaLimits& own = device->limits();
    limits_.alignment = std::max(limits_.alignment, own.alignment);
    limits_.least_bytes = std::max({limits_.least_bytes, own.least_bytes, 2 * own.alignment});
    limits_.chunk_bytes = std::min(limits_.chunk_bytes, own.chunk_bytes) & ~(limits_.alignment - 1);
  }
}

std::unique_ptr<hw::RdmaPair> Devices::open_pair(hw::Rdma& device, std::uint64_t label) {
  auto pair = device.open_pair(label);
  return pair == nullptr && device.short_of_room() && pins_.make_room() ? device.open_pair(label)
                                                                        : std::move(pair);
}

std::unique_ptr<hw::Registration> Devices::enrol(hw::Rdma& device, hw::RdmaPair& pair, Bytes piece,
                                                 hw::Registration::Use use) {
  auto memory = pair.enrol(piece, use, pins_.find(device, piece));
  return memory == nullptr && device.short_of_room() && pins_.make_room() ? pair.enrol(piece, use, nullptr)
                                                                          : std::move(memory);
}

bool Devices::prepare_sleep(std::vector<int>& descriptors) {
  pins_.tend();
  bool quiet = pins_.idle();
  for (hw::Rdma* const device : all_) quiet = device->prepare_sleep(descriptors) && quiet;
  return quiet;
}

}  // namespace sluice::dataplane::rdma
