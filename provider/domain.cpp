#include "provider/domain.hpp"

#include "provider/address_vector.hpp"
#include "provider/completion_queue.hpp"
#include "provider/counter.hpp"
#include "provider/endpoint.hpp"
#include "provider/memory_region.hpp"
#include "provider/poll_set.hpp"

namespace sluice::provider {
namespace {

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
    .query_atomic = call<Domain, query_atomic>,
    .query_collective = unsupported,
    .endpoint2 = unsupported,
};

}  // namespace

Domain::Domain(Fabric& fabric, const fi_domain_attr& attributes, void* context)
    : Object(FI_CLASS_DOMAIN, domain_base_ops, context, own_lock_),
      fabric_(fabric.users()),
      api_version_(fabric.api_version),
      own_lock_(attributes.threading != FI_THREAD_DOMAIN),
      registry_{.basic = attributes.mr_mode == FI_MR_BASIC,
                .devices = (attributes.mr_mode & FI_MR_HMEM) != 0} {
  ops = table(domain_ops);
  mr = table(MemoryRegion::registration_ops);
}

}  // namespace sluice::provider
