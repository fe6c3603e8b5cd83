// The reception's part in a takeover.
#include <unistd.h>

#include "core/error.hpp"
#include "mgmt/reception.hpp"

namespace sluice::mgmt {
namespace {

// Read before main, and so before root is dropped.
const uid_t starter = geteuid();

}  // namespace

// A successor gets every client's memory. The user that the daemon has since become is not trusted with that.
void Reception::admit_successor(node::ClientId id, Caller& caller, const ipc::Request& request) {
  if (caller.credentials.uid != 0 && caller.credentials.uid != starter) {
    fail(Errc::access_denied, "only root or the user who started it may take over; use sudo");
  }
  const auto require_version = [](const char* what, std::uint64_t own, std::uint64_t theirs) {
    if (own == theirs) return;
    fail(Errc::protocol_violation,
         "Sluice " SLUICE_VERSION " has version {} of the {}, and the new daemon has {}; restart it instead",
         own, what, theirs);
  };
  require_version("client protocol", ipc::daemon_protocol_version, request.version);
  require_version("takeover state", estate_version, request.size);
  if (!successor_expected_ || successor_) {
    fail(Errc::name_in_use, "another process is taking over; wait for it, or end it");
  }
  reply(id, {});
  if (callers_.find(id) == nullptr) return;
  sockets_.remove(caller.socket.descriptor());
  successor_ = std::move(caller.socket);
  callers_.erase(id);
}

void Reception::prepare_hand_over() {
  if (callers_.find(capturing_) != nullptr) dismiss(capturing_);
}

void Reception::save(Estate& estate, std::vector<int>& descriptors) const {
  estate.caller_slots = callers_.generations();
  callers_.for_each([&](node::ClientId id, const Caller& caller) {
    CallerImage image{.id = id,
                      .pid = caller.credentials.pid,
                      .uid = caller.credentials.uid,
                      .since = caller.since,
                      .status = caller.status,
                      .attached = static_cast<bool>(caller.segment),
                      .core = caller.core,
                      .regions_made = caller.regions_made,
                      .tx_bytes = caller.usage.tx_bytes.get(),
                      .rx_bytes = caller.usage.rx_bytes.get()};
    descriptors.push_back(caller.socket.descriptor());
    if (caller.segment)
      descriptors.insert(descriptors.end(), {caller.doorbell.descriptor(), caller.segment.descriptor()});
    for (const auto& [region, segment] : caller.regions) {
      image.regions.push_back({region, segment.size()});
      descriptors.push_back(segment.descriptor());
    }
    estate.callers.push_back(std::move(image));
  });
}

// Limits that have been lowered apply only to what is asked for from now on.
void Reception::restore(const Estate& estate, std::span<Fd> descriptors) {
  const auto next = [&] {
    require_intact(!descriptors.empty());
    return std::move(std::exchange(descriptors, descriptors.subspan(1)).front());
  };
  restore_slots(callers_, estate.caller_slots, estate.callers);
  for (const CallerImage& image : estate.callers) {
    Caller& caller = callers_[image.id];
    require_intact(image.core < estate.cores.size());
    caller.socket = ipc::UnixSocket(next());
    caller.credentials = {.pid = image.pid, .uid = image.uid};
    caller.since = image.since;
    caller.status = image.status;
    if (!sockets_.add(caller.socket.descriptor(), raw(image.id))) fail_system("watch a client's socket");
    if (!image.attached) {
      arrivals_.push_back(image.id);
      continue;
    }
    caller.doorbell = ipc::UnixSocket(next());
    caller.segment = ipc::Segment::keep(next(), ipc::client_segment::size);
    caller.core = image.core;
    caller.user_usage = &accounts_.add_client(image.uid, image.core);
    caller.regions_made = image.regions_made;
    caller.usage.tx_bytes.set(image.tx_bytes);
    caller.usage.rx_bytes.set(image.rx_bytes);
    for (const CallerImage::Region& region : image.regions)
      add_region(caller, region.id, next(), region.size);
  }
  std::ranges::sort(arrivals_, {}, [&](node::ClientId id) { return callers_[id].since; });
}

node::Tenants Reception::tenants() {
  node::Tenants tenants;
  callers_.for_each([&](node::ClientId id, Caller& caller) {
    if (!caller.segment) return;
    node::Tenant& tenant = tenants[id];
    tenant.attachment = {.client = id,
                         .segment = caller.segment.data(),
                         .doorbell = &caller.doorbell,
                         .usage = &caller.usage,
                         .user = caller.user_usage};
    for (const auto& [region, segment] : caller.regions) tenant.regions.emplace(region, segment.bytes());
  });
  return tenants;
}

}  // namespace sluice::mgmt
