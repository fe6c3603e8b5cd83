#include "provider/fabric.hpp"

#include <cstring>
#include <span>

#include "provider/domain.hpp"
#include "provider/event_queue.hpp"
#include "provider/waitable.hpp"

namespace sluice::provider {
namespace {

int open_domain(Fabric& fabric, fi_info* info, fid_domain** handle, void* context) {
  if (info == nullptr || info->domain_attr == nullptr) return -FI_EINVAL;
  return open_object<Domain>(handle, fabric, *info->domain_attr, context);
}

int open_event_queue(Fabric& fabric, fi_eq_attr* attributes, fid_eq** handle, void* context) {
  if (attributes == nullptr) return -FI_EINVAL;
  if (!supported(attributes->wait_obj)) return -FI_ENOSYS;
  return open_object<EventQueue>(handle, fabric, *attributes, context);
}

int try_wait(Fabric& /*fabric*/, fid** handles, int count) {
  if (count < 0) return -FI_EINVAL;
  for (fid* handle : std::span(handles, count)) {
    // An event queue's descriptor is readable exactly while it has events, so it needs no arming.
    if (handle->fclass == FI_CLASS_EQ) {
      if (!object_of<EventQueue>(handle).empty()) return -FI_EAGAIN;
      continue;
    }
    Waitable* waitable = Waitable::of(handle);
    if (waitable == nullptr) return -FI_EINVAL;
    if (const int result = waitable->try_wait(); result != 0) return result;
  }
  return 0;
}

constexpr fi_ops fabric_base_ops = base_ops(close_with_lock<Fabric>);
constexpr fi_ops_fabric fabric_ops{
    .size = sizeof(fi_ops_fabric),
    .domain = call<Fabric, open_domain>,
    .passive_ep = unsupported,
    .eq_open = call<Fabric, open_event_queue>,
    .wait_open = unsupported,
    .trywait = call<Fabric, try_wait>,
    .domain2 = unsupported,
};

}  // namespace

int Fabric::open(fi_fabric_attr* attributes, fid_fabric** handle, void* context) {
  if (std::strcmp(attributes->name, provider_name) != 0) return -FI_ENODATA;
  try {
    return open_object<Fabric>(handle, context);
  } catch (const std::exception& failure) {
    return report(failure);
  }
}

Fabric::Fabric(void* context) : Object(FI_CLASS_FABRIC, fabric_base_ops, context, no_lock_) {
  ops = table(fabric_ops);
}

}  // namespace sluice::provider
