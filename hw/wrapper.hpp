// A driver that passes everything on to another, for those that change only a part.
#pragma once

#include <memory>

#include "hw/driver.hpp"

namespace sluice::hw {

class Wrapper : public Driver {
 public:
  explicit Wrapper(std::unique_ptr<Driver> inner) : inner_(std::move(inner)) { info_ = inner_->info(); }

  std::span<const Fragment> receive() override { return inner_->receive(); }
  std::span<Fragment> reserve() override { return inner_->reserve(); }
  void transmit(std::size_t count) override { inner_->transmit(count); }
  int wait_descriptor() override { return inner_->wait_descriptor(); }
  Lender* lender() override { return inner_->lender(); }
  [[nodiscard]] std::shared_ptr<Rdma> open_rdma() const override { return inner_->open_rdma(); }
  [[nodiscard]] std::vector<int> bound_sockets() const override { return inner_->bound_sockets(); }
  [[nodiscard]] std::string_view carrier(NetAddress peer) const override { return inner_->carrier(peer); }
  [[nodiscard]] const RailCounters& counters() const override { return inner_->counters(); }

 private:
  bool has_link(Instant now) override { return inner_->link_up(now); }

  std::unique_ptr<Driver> inner_;
};

}  // namespace sluice::hw
