// An engine's RDMA devices, and the memory that is registered with them. The engine's thread owns it.
#pragma once

#include <memory>
#include <vector>

#include "dataplane/rdma/pins.hpp"
#include "dataplane/wire/state.hpp"

namespace sluice::dataplane::rdma {

class Devices {
 public:
  explicit Devices(const State& state);

  [[nodiscard]] std::span<hw::Rdma* const> all() const { return all_; }
  // Null if its rail has none.
  [[nodiscard]] hw::Rdma* on_path(std::uint32_t path) const {
    return by_rail_[state_.paths.at(path).rail].get();
  }
  // Sizes that suit them all, so that any of them can take over another's piece.
  [[nodiscard]] const hw::RdmaLimits& limits() const { return limits_; }

  // As Engine::keep_pinned.
  std::shared_ptr<void> keep_pinned(Bytes bytes) {
    return bytes.size() < limits_.least_bytes ? nullptr : pins_.promise(bytes);
  }
  void tend() { pins_.tend(); }

  // As those of hw/rdma.hpp. Idle pins make way for what a device has no room for.
  std::unique_ptr<hw::RdmaPair> open_pair(hw::Rdma& device, std::uint64_t label);
  std::unique_ptr<hw::Registration> enrol(hw::Rdma& device, hw::RdmaPair& pair, Bytes piece,
                                          hw::Registration::Use use);
  [[nodiscard]] bool prepare_sleep(std::vector<int>& descriptors);

 private:
  const State& state_;
  std::vector<std::shared_ptr<hw::Rdma>> by_rail_;
  std::vector<hw::Rdma*> all_;
  hw::RdmaLimits limits_{.chunk_bytes = SIZE_MAX};
  Pins pins_;
};

}  // namespace sluice::dataplane::rdma
