// A domain opens the objects that carry traffic, and owns the one lock that they share. The lock is
// switched off at FI_THREAD_DOMAIN, where the application serialises its calls itself.
#pragma once

#include <rdma/fi_domain.h>

#include "provider/fabric.hpp"
#include "provider/object.hpp"

namespace sluice::provider {

class Domain : public Object<fid_domain> {
 public:
  Domain(Fabric& fabric, const fi_domain_attr& attributes, void* context);

  [[nodiscard]] std::uint32_t api_version() const { return api_version_; }

 private:
  Users::Hold fabric_;
  std::uint32_t api_version_;
  Lock own_lock_;
};

// The base of what is opened from a domain.
template <class Handle>
class DomainObject : public Object<Handle> {
 protected:
  DomainObject(Domain& domain, std::size_t kind, const fi_ops& base, void* context)
      : Object<Handle>(kind, base, context, domain.lock()), domain_(domain.users()) {}

 private:
  Users::Hold domain_;
};

}  // namespace sluice::provider
