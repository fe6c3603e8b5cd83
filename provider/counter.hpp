// A count of completed operations, and of failed ones. Used under the domain's lock.
#pragma once

#include <cstdint>

#include "provider/domain.hpp"
#include "provider/waitable.hpp"

namespace sluice::provider {

class Counter final : public DomainObject<fid_cntr>, public Waitable {
 public:
  static int open(Domain& domain, fi_cntr_attr* attributes, fid_cntr** handle, void* context);

  Counter(Domain& domain, const fi_cntr_attr& attributes, void* context);

  [[nodiscard]] bool has_news() const override { return changed_; }

  std::uint64_t read();
  std::uint64_t read_errors();
  int add(std::uint64_t count) { return set(successes_ + count); }
  int add_errors(std::uint64_t count) { return set_errors(errors_ + count); }
  int set(std::uint64_t count);
  int set_errors(std::uint64_t count);
  int wait(std::uint64_t threshold, int timeout);

 private:
  std::uint64_t successes_ = 0;
  std::uint64_t errors_ = 0;
  bool changed_ = false;  // since it was last read
};

}  // namespace sluice::provider
