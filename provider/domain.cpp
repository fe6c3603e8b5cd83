#include "provider/domain.hpp"

#include "provider/address_vector.hpp"
#include "provider/completion_queue.hpp"
#include "provider/counter.hpp"
#include "provider/endpoint.hpp"
#include "provider/poll_set.hpp"

namespace sluice::provider {
namespace {

// Messages need no registration, and there is no remote access for a region to grant, so a region is
// only a handle for the callers that register everything.
class MemoryRegion : public DomainObject<fid_mr> {
 public:
  MemoryRegion(Domain& domain, const fi_mr_attr& attributes)
      : DomainObject(domain, FI_CLASS_MR, region_ops, attributes.context) {
    key = attributes.requested_key;
  }

 private:
  static const fi_ops region_ops;
};
const fi_ops MemoryRegion::region_ops = base_ops(call<MemoryRegion, close_object<MemoryRegion>>);

int register_attributes(Domain& domain, const fi_mr_attr* attributes, std::uint64_t /*flags*/,
                        fid_mr** handle) {
  if (attributes == nullptr || attributes->iov_count > iov_limit) return -FI_EINVAL;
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
  const iovec piece{const_cast<void*>(bytes), size};  // NOLINT(*-const-cast)
  return register_pieces(domain, &piece, 1, access, offset, key, flags, handle, context);
}

// Every control operation completes before it returns, so a bound event queue has nothing to hear.
int bind_event_queue(Domain& /*domain*/, fid* queue, std::uint64_t flags) {
  if (queue == nullptr || queue->fclass != FI_CLASS_EQ) return -FI_EINVAL;
  return (flags & FI_REG_MR) != 0 ? -FI_ENOSYS : 0;
}

constexpr fi_ops domain_base_ops =
    base_ops(close_with_lock<Domain>, unsupported, call<Domain, bind_event_queue>);
constexpr fi_ops_domain domain_ops{
    .size = sizeof(fi_ops_domain),
    .av_open = call<Domain, AddressVector::open>,
    .cq_open = call<Domain, CompletionQueue::open>,
    .endpoint = call<Domain, Endpoint::open>,
    .scalable_ep = unsupported,
    .cntr_open = call<Domain, Counter::open>,
    .poll_open = call<Domain, PollSet::open>,
    .stx_ctx = unsupported,
    .srx_ctx = unsupported,
    .query_atomic = unsupported,
    .query_collective = unsupported,
    .endpoint2 = unsupported,
};
constexpr fi_ops_mr registration_ops{
    .size = sizeof(fi_ops_mr),
    .reg = call<Domain, register_bytes>,
    .regv = call<Domain, register_pieces>,
    .regattr = call<Domain, register_attributes>,
};

}  // namespace

Domain::Domain(Fabric& fabric, const fi_domain_attr& attributes, void* context)
    : Object(FI_CLASS_DOMAIN, domain_base_ops, context, own_lock_),
      fabric_(fabric.users()),
      api_version_(fabric.api_version),
      own_lock_(attributes.threading != FI_THREAD_DOMAIN) {
  ops = table(domain_ops);
  mr = table(registration_ops);
}

}  // namespace sluice::provider
