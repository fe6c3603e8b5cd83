#include "provider/poll_set.hpp"

#include "provider/waitable.hpp"

namespace sluice::provider {
namespace {

constexpr fi_ops set_base_ops = base_ops(call<PollSet, close_object<PollSet>>);
constexpr fi_ops_poll set_ops{
    .size = sizeof(fi_ops_poll),
    .poll = call<PollSet, &PollSet::poll>,
    .poll_add = call<PollSet, &PollSet::add>,
    .poll_del = call<PollSet, &PollSet::remove>,
};

}  // namespace

int PollSet::open(Domain& domain, fi_poll_attr* attributes, fid_poll** handle) {
  if (attributes != nullptr && attributes->flags != 0) return -FI_EBADFLAGS;
  return open_object<PollSet>(handle, domain);
}

PollSet::PollSet(Domain& domain) : DomainObject(domain, FI_CLASS_POLL, set_base_ops, nullptr) {
  ops = table(set_ops);
}

PollSet::Member::Member(Waitable& source, void* its_context)
    : waitable(source), context(its_context), hold(source.holders()) {}

int PollSet::add(struct fid* handle, std::uint64_t /*flags*/) {
  Waitable* waitable = Waitable::of(handle);
  if (waitable == nullptr || !waitable->guarded_by(lock())) return -FI_EINVAL;
  members_.emplace_back(*waitable, handle->context);
  return 0;
}

int PollSet::remove(struct fid* handle, std::uint64_t /*flags*/) {
  const Waitable* waitable = Waitable::of(handle);
  const auto removed = members_.remove_if([&](const Member& member) { return &member.waitable == waitable; });
  return removed != 0 ? 0 : -FI_EINVAL;
}

int PollSet::poll(void** contexts, int count) {
  int found = 0;
  for (const Member& member : members_) {
    member.waitable.progress();
    if (found < count && member.waitable.has_news()) contexts[found++] = member.context;
  }
  return found;
}

}  // namespace sluice::provider
