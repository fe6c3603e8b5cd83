#include "provider/memory_region.hpp"

#include <random>

#include "provider/descriptor.hpp"
#include "provider/exposures.hpp"

namespace sluice::provider {
namespace {

// A region works from the start, so there is nothing to enable.
int control_region(MemoryRegion& /*region*/, int command, void* /*argument*/) {
  return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

constexpr fi_ops region_ops =
    base_ops(call<MemoryRegion, close_object<MemoryRegion>>, call<MemoryRegion, control_region>,
             call<MemoryRegion, &MemoryRegion::bind>);

std::uint64_t random_key() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>(0, FI_KEY_NOTAVAIL - 1)(source);
}

// `iface` may hold anything, or be absent, unless the caller asked for FI_HMEM.
MemoryKind kind_of(const Registry& registry, const fi_mr_attr& attributes) {
  if (!registry.devices || attributes.iface == FI_HMEM_SYSTEM) return MemoryKind::host;
  if (attributes.iface == FI_HMEM_CUDA) return MemoryKind::cuda;
  throw Error(Errc::invalid_argument, "the only kind of device memory is FI_HMEM_CUDA");
}

int register_attributes(Domain& domain, const fi_mr_attr* attributes, std::uint64_t /*flags*/,
                        fid_mr** handle) {
  if (attributes == nullptr || attributes->iov_count > region_iov_limit) return -FI_EINVAL;
  return open_object<MemoryRegion>(handle, domain, *attributes);
}

int register_pieces(Domain& domain, const iovec* pieces, std::size_t count, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** handle,
                    void* context) {
  const fi_mr_attr attributes{pieces, count, access, offset, key, context};
  return register_attributes(domain, &attributes, flags, handle);
}

int register_bytes(Domain& domain, const void* bytes, std::size_t size, std::uint64_t access,
                   std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** handle,
                   void* context) {
  const iovec piece = piece_of(bytes, size);
  return register_pieces(domain, &piece, 1, access, offset, key, flags, handle, context);
}

}  // namespace

const fi_ops_mr MemoryRegion::registration_ops{
    .size = sizeof(fi_ops_mr),
    .reg = call<Domain, register_bytes>,
    .regv = call<Domain, register_pieces>,
    .regattr = call<Domain, register_attributes>,
};

// Local buffers need no registration, so without remote access a region is only a handle.
MemoryRegion::MemoryRegion(Domain& domain, const fi_mr_attr& attributes)
    : DomainObject(domain, FI_CLASS_MR, region_ops, attributes.context),
      registry_(domain.registry()),
      memory_(Buffer::from_pieces({attributes.mr_iov, attributes.iov_count}, kind_of(registry_, attributes))),
      access_(attributes.access & target_caps),
      base_(registry_.basic ? reinterpret_cast<std::uintptr_t>(memory_.data()) : 0) {
  check_memory(memory_);
  if (memory_.on_device()) mem_desc = &cuda_descriptor;
  key = registry_.basic && access_ != 0 ? random_key() : attributes.requested_key;
  offer();
}

int MemoryRegion::bind(struct fid* handle, std::uint64_t flags) {
  if (handle != nullptr && handle->fclass == FI_CLASS_EP) return 0;  // it is on all of them
  if (handle == nullptr || handle->fclass != FI_CLASS_CNTR) return -FI_EINVAL;
  if (flags != FI_REMOTE_WRITE) return -FI_EBADFLAGS;
  auto& counter = object_of<Counter>(handle);
  if (counter_ != nullptr || !counter.guarded_by(lock())) return -FI_EINVAL;
  withdraw();
  counter_ = &counter;
  counter_hold_.emplace(counter.holders());
  offer();
  return 0;
}

void MemoryRegion::offer() {
  if (access_ == 0) return;
  if (!registry_.regions.emplace(key, this).second) {
    throw Error(Errc::key_in_use, "another region of this domain has the requested key");
  }
  try {
    for (Exposures* endpoint : registry_.endpoints) endpoint->add(*this);
  } catch (...) {
    withdraw();
    throw;
  }
}

void MemoryRegion::withdraw() {
  if (access_ == 0) return;
  for (Exposures* endpoint : registry_.endpoints) endpoint->remove(*this);
  registry_.regions.erase(key);
}

}  // namespace sluice::provider
