// Registered memory. A region belongs to a domain in libfabric and to an endpoint in Sluice, so each one
// that grants remote access is exposed on every endpoint of its domain. Used under the domain's lock.
#pragma once

#include <cstdint>
#include <optional>

#include "provider/counter.hpp"
#include "provider/domain.hpp"
#include "sluice/one_sided.hpp"

namespace sluice::provider {

class MemoryRegion : public DomainObject<fid_mr> {
 public:
  static const fi_ops_mr registration_ops;

  MemoryRegion(Domain& domain, const fi_mr_attr& attributes);
  MemoryRegion(const MemoryRegion&) = delete;
  MemoryRegion& operator=(const MemoryRegion&) = delete;
  ~MemoryRegion() { withdraw(); }

  int bind(struct fid* handle, std::uint64_t flags);

  [[nodiscard]] Buffer memory() const { return memory_; }
  [[nodiscard]] std::uint64_t access() const { return access_; }  // FI_REMOTE_READ and FI_REMOTE_WRITE
  [[nodiscard]] std::uint64_t base() const { return base_; }
  [[nodiscard]] Counter* counter() const { return counter_; }

 private:
  void offer();
  void withdraw();

  Registry& registry_;
  Buffer memory_;
  std::uint64_t access_;
  std::uint64_t base_;
  Counter* counter_ = nullptr;
  std::optional<Users::Hold> counter_hold_;
};

}  // namespace sluice::provider
