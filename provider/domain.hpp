// A domain opens the objects that carry traffic, and owns the one lock that they share. The lock is
// switched off at FI_THREAD_DOMAIN, where the application serialises its calls itself.
#pragma once

#include <rdma/fi_domain.h>

#include <unordered_map>
#include <vector>

#include "provider/fabric.hpp"
#include "provider/object.hpp"

namespace sluice::provider {

class Exposures;
class MemoryRegion;

// The regions that grant remote access, by key, and the endpoints that expose them.
struct Registry {
  bool basic;    // FI_MR_BASIC: the provider chooses the keys, and peers name bytes by their addresses
  bool devices;  // FI_MR_HMEM: a registration says where its memory is
  std::unordered_map<std::uint64_t, const MemoryRegion*> regions{};
  std::vector<Exposures*> endpoints{};
};

class Domain : public Object<fid_domain> {
 public:
  Domain(Fabric& fabric, const fi_domain_attr& attributes, void* context);

  [[nodiscard]] std::uint32_t api_version() const { return api_version_; }
  [[nodiscard]] Registry& registry() { return registry_; }

 private:
  Users::Hold fabric_;
  std::uint32_t api_version_;
  Lock own_lock_;
  Registry registry_;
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
