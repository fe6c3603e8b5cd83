#include "hw/verbs/port.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <filesystem>
#include <fstream>

#include "core/error.hpp"
#include "hw/verbs/gid.hpp"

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

void never_block(int descriptor) { fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK); }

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
  channel_.reset(ibv_create_comp_channel(context()));
  if (!channel_) fail_system("make a completion channel on " + name());
  never_block(channel_->fd);
  never_block(context_->async_fd);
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

void Port::choose_gid() {
  std::vector<ibv_gid_entry> table;
  std::vector<std::uint32_t> indices;
  // An address handle has eight bits for the index.
  for (int index = 0; index < std::min(port_.gid_tbl_len, 256); ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context(), number_, index, &entry, 0) != 0) continue;
    indices.push_back(index);
    if (choice_.gid_index.value_or(index) == entry.gid_index) table.push_back(entry);
  }
  const ibv_gid_entry* const best = best_gid(table, choice_.ip);
  if (indices.empty()) {
    fail(Errc::system_failure,
         "port {} of {} has no GID; give its interface an address with `ip address add`", number_, name());
  }
  if (best == nullptr) {
    fail(Errc::invalid_argument, "port {} of {} has no GID at index {}; use one of {}", number_, name(),
         choice_.gid_index.value_or(0), fmt::join(indices, ", "));
  }
  gid_ = *best;
}

std::uint32_t Port::megabits_per_second() const {
  double gigabits = 0;
  std::ifstream(fmt::format("{}/{}/ports/{}/rate", sysfs, name(), number_)) >> gigabits;
  return static_cast<std::uint32_t>(gigabits * 1000);
}

int Port::numa_node() const {
  int node = -1;
  std::ifstream(fmt::format("{}/{}/device/numa_node", sysfs, name())) >> node;
  return node;
}

Location Port::location() const { return {std::bit_cast<decltype(Location::gid)>(gid_.gid), port_.lid}; }

ibv_ah_attr Port::way_to(const Location& peer) const {
  const auto gid = std::bit_cast<ibv_gid>(peer.gid);
  const bool global = is_roce() || (port_.flags & IBV_QPF_GRH_REQUIRED) != 0 ||
                      gid.global.subnet_prefix != gid_.gid.global.subnet_prefix;
  return {.grh = {.dgid = gid,
                  .sgid_index = static_cast<std::uint8_t>(gid_.gid_index),
                  .hop_limit = 64,
                  .traffic_class = choice_.traffic_class},
          .dlid = peer.lid,
          .sl = choice_.service_level,
          .is_global = global,
          .port_num = number_};
}

bool Port::has_link() {
  ibv_async_event event{};
  while (ibv_get_async_event(context(), &event) == 0) {
    const bool of_port = event.event_type == IBV_EVENT_PORT_ACTIVE || event.event_type == IBV_EVENT_PORT_ERR;
    if (of_port && event.element.port_num == number_) active_ = event.event_type == IBV_EVENT_PORT_ACTIVE;
    if (event.event_type == IBV_EVENT_DEVICE_FATAL) active_ = false;
    ibv_ack_async_event(&event);
  }
  return active_;
}

void Port::clear_channel() const {
  ibv_cq* queue = nullptr;
  void* unused = nullptr;
  while (ibv_get_cq_event(channel(), &queue, &unused) == 0) ibv_ack_cq_events(queue, 1);
}

}  // namespace sluice::hw::verbs
