#include "hw/verbs/port.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::hw::verbs {
namespace {

constexpr std::string_view sysfs = "/sys/class/infiniband";

using DeviceList = Owned<ibv_device*, ibv_free_device_list>;

ibv_context* open_device(const std::string& name) {
  int count = 0;
  const DeviceList list(ibv_get_device_list(&count));
  for (ibv_device* const device : std::span(list.get(), list ? count : 0)) {
    if (name != ibv_get_device_name(device)) continue;
    if (ibv_context* const context = ibv_open_device(device)) return context;
    const std::string cause = errno_text();
    // libibverbs tries a second path, and reports only why that failed.
    const std::string node = fmt::format("/dev/infiniband/{}", device->dev_name);
    if (faccessat(AT_FDCWD, node.c_str(), R_OK | W_OK, AT_EACCESS) != 0) {
      fail(Errc::system_failure, "cannot open {}: {}; let this user, or container, read and write {}", name,
           errno_text(), node);
    }
    fail(Errc::system_failure, "cannot open {}: {}; see `dmesg` for its driver's reason", name, cause);
  }
  const std::vector<std::string> names = device_names();
  if (std::find(names.begin(), names.end(), name) != names.end()) {
    fail(Errc::system_failure,
         "the kernel has {}, but libibverbs cannot use it; run `modprobe ib_uverbs`, install "
         "ibverbs-providers, "
         "and in a container pass /dev/infiniband in",
         name);
  }
  fail(Errc::invalid_argument, "there is no RDMA device named '{}'; {}", name,
       names.empty() ? "this host has none, so load the NIC's RDMA driver or use a udp rail"
                     : fmt::format("use one of {}", fmt::join(names, ", ")));
}

}  // namespace

// The kernel's list, which also has those that libibverbs passes over.
std::vector<std::string> device_names() {
  std::vector<std::string> names;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(sysfs, none)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

Port::Port(const PortChoice& choice) : choice_(choice), context_(open_device(choice.device)) {
  if (context_->device->transport_type != IBV_TRANSPORT_IB) {
    fail(Errc::invalid_argument,
         "{} is neither InfiniBand nor RoCE; use ofi:efa, ofi:usnic, or for iWARP ofi:verbs", name());
  }
  if (const int error = ibv_query_device(context(), &device_)) fail_system("query " + name(), error);
  choose_port();
  choose_gid();
  if (is_roce() && choice.service_level > 7) {
    fail(Errc::invalid_argument,
         "sl={} is not allowed on RoCE, where it is the VLAN priority; give a number from 0 to 7",
         choice.service_level);
  }
  fcntl(context_->async_fd, F_SETFL, O_NONBLOCK);
}

void Port::choose_port() {
  if (choice_.port > device_.phys_port_cnt) {
    fail(Errc::invalid_argument, "{} has no port {}; give one from 1 to {}", name(), *choice_.port,
         device_.phys_port_cnt);
  }
  for (std::uint32_t at = choice_.port.value_or(1); at <= choice_.port.value_or(device_.phys_port_cnt);
       ++at) {
    number_ = static_cast<std::uint8_t>(at);
    if (const int error = ibv_query_port(context(), number_, &port_)) fail_system("query " + name(), error);
    if (port_.state == IBV_PORT_ACTIVE) return;
  }
  if (port_.state != IBV_PORT_DOWN && !is_roce()) {
    fail(Errc::system_failure,
         "port {} of {} has a link but is not active; start a subnet manager, such as opensm", number_,
         name());
  }
  fail(Errc::system_failure, "port {} of {} is down; {}check its cable and switch port", number_, name(),
       is_roce() ? "bring up the interface that `rdma link` shows for it, and " : "");
}

std::vector<ibv_gid_entry> Port::gid_table() const {
  std::vector<ibv_gid_entry> table;
  // An address handle has eight bits for the index.
  for (int index = 0; index < std::min(port_.gid_tbl_len, 256); ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context(), number_, index, &entry, 0) == 0) table.push_back(entry);
  }
  return table;
}

void Port::choose_gid() {
  std::vector<ibv_gid_entry> table = gid_table();
  std::vector<std::uint32_t> indices(table.size());
  std::ranges::transform(table, indices.begin(), &ibv_gid_entry::gid_index);
  std::erase_if(table, [&](const auto& entry) {
    return choice_.gid_index.value_or(entry.gid_index) != entry.gid_index;
  });
  const ibv_gid_entry* const best = best_gid(table, choice_.ip);
  if (indices.empty()) {
    fail(Errc::system_failure,
         "port {} of {} has no GID; give its interface an address with `ip address add`", number_, name());
  }
  if (best == nullptr) {
    fail(Errc::invalid_argument, "port {} of {} has no GID at index {}; use one of {}", number_, name(),
         choice_.gid_index.value_or(0), fmt::join(indices, ", "));
  }
  origin_ = {.gid = *best,
             .lid = port_.lid,
             .always_global = is_roce() || (port_.flags & IBV_QPF_GRH_REQUIRED) != 0,
             .service_level = choice_.service_level,
             .traffic_class = choice_.traffic_class};
}

// A subnet manager may give the port another LID or prefix, and an IP address that is added again may get
// another place in the table. Only this thread writes the origin.
void Port::look_for_move() {
  ibv_port_attr now{};
  if (ibv_query_port(context(), number_, &now) != 0) return;
  std::vector<ibv_gid_entry> table = gid_table();
  std::erase_if(table, [&](const ibv_gid_entry& entry) {
    if (!is_roce()) return entry.gid_index != origin_.gid.gid_index;
    return entry.gid_type != origin_.gid.gid_type ||
           std::memcmp(&entry.gid, &origin_.gid.gid, sizeof entry.gid) != 0;
  });
  if (table.empty()) return;
  Origin next = origin_;
  next.gid = table.front();
  next.lid = now.lid;
  if (next.location() == origin_.location() && next.gid.gid_index == origin_.gid.gid_index) return;
  log::info("verbs:{} now has LID {} and GID index {}", name(), next.lid, next.gid.gid_index);
  moved_ = true;
  const std::scoped_lock lock(mutex_);
  origin_ = next;
}

Origin Port::origin() const {
  const std::scoped_lock lock(mutex_);
  return origin_;
}

void Port::hold_reachable(const Location& peer) {
  const std::scoped_lock lock(mutex_);
  reachable_.push_back(peer);
}

void Port::drop_reachable(const Location& peer) {
  const std::scoped_lock lock(mutex_);
  reachable_.erase(std::ranges::find(reachable_, peer));
}

bool Port::is_quick_to_reach(const Location& peer) const {
  const std::scoped_lock lock(mutex_);
  return !is_roce() || peer == origin_.location() || std::ranges::find(reachable_, peer) != reachable_.end();
}

void Port::report(std::string_view what, const ibv_wc& failure) {
  // Those are only what follows from an earlier one.
  if (failure.status == IBV_WC_WR_FLUSH_ERR) return;
  const std::uint64_t bit = std::uint64_t{1} << (static_cast<unsigned>(failure.status) % 64);
  if ((reported_.fetch_or(bit, std::memory_order_relaxed) & bit) != 0) return;
  log::warn(
      "verbs:{} had {} fail with '{}' (vendor's code {:#x}), and goes on; if speed suffers, compare the MTU, "
      "sl= and flow control of the ports and switches",
      name(), what, ibv_wc_status_str(failure.status), failure.vendor_err);
}

bool Port::has_link() {
  bool may_have_moved = false;
  for (ibv_async_event event{}; ibv_get_async_event(context(), &event) == 0; ibv_ack_async_event(&event)) {
    const auto is = [&](auto... types) {
      return ((event.event_type == types) || ...) && event.element.port_num == number_;
    };
    if (is(IBV_EVENT_PORT_ACTIVE)) active_ = true;
    if (is(IBV_EVENT_PORT_ERR) || event.event_type == IBV_EVENT_DEVICE_FATAL) active_ = false;
    may_have_moved |=
        is(IBV_EVENT_PORT_ACTIVE, IBV_EVENT_LID_CHANGE, IBV_EVENT_GID_CHANGE, IBV_EVENT_CLIENT_REREGISTER);
  }
  if (may_have_moved) look_for_move();
  return active_;
}

}  // namespace sluice::hw::verbs
