// The portals driver: each frame is a put, into the next of a list of entries that are used once.
#include <absl/strings/numbers.h>
#include <portals4.h>

#include <csignal>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "hw/fabric/arguments.hpp"
#include "hw/fabric/rail.hpp"
#include "hw/plugin.hpp"

namespace sluice::hw::portals {
namespace {

using fabric::Outcome;
using fabric::Slot;

constexpr std::uint32_t send_depth = 256;
constexpr std::uint32_t receive_slots = 256;
constexpr std::size_t burst = 64;

struct Name {
  ptl_nid_t node = 0;
  ptl_pid_t process = 0;
  ptl_pt_index_t portal = 0;
};

struct Destination final : fabric::Remote {
  Name name;
};

void check(int result, std::string_view action) {
  if (result == PTL_OK) return;
  fail(Errc::system_failure, "Portals cannot {}: {}", action,
       result == PTL_NO_SPACE || result == PTL_PT_FULL || result == PTL_LIST_TOO_LONG
           ? "the interface has no room; stop what else uses it, or raise `ulimit -l`"
           : fmt::format("error {} of portals4.h; see the library's own log", result));
}

ptl_handle_ni_t open_interface(ptl_interface_t number, ptl_ni_limits_t& limits) {
  // The reference library's event loop would take SIGCHLD, and reap the program's children.
  struct sigaction on_child {};
  sigaction(SIGCHLD, nullptr, &on_child);
  const int started = PtlInit();
  ptl_handle_ni_t interface {};
  const bool opened = started == PTL_OK && PtlNIInit(number, PTL_NI_NO_MATCHING | PTL_NI_PHYSICAL,
                                                     PTL_PID_ANY, nullptr, &limits, &interface) == PTL_OK;
  sigaction(SIGCHLD, &on_child, nullptr);
  check(started, "start");
  if (!opened) {
    fail(Errc::system_failure,
         "Portals cannot open interface {}; check that it exists, is up and may be opened by this user, and "
         "with "
         "the reference library name its IP interface in PTL_IFACE_NAME",
         number);
  }
  return interface;
}

void* context_of(Slot slot) { return reinterpret_cast<void*>(std::uintptr_t{slot}); }

class PutLink final : public fabric::Link {
 public:
  PutLink(ptl_handle_ni_t interface, std::uint32_t message_bytes)
      : Link({.kind = "portals", .send_depth = send_depth, .receive_depth = receive_slots / 2},
             {.message_bytes = message_bytes, .receive_slots = receive_slots}),
        interface_(interface) {}

  // Not in the constructor, so that the destructor undoes as much as was done. Throws Error.
  void open() {
    // Each send and each entry makes one event, so none is ever dropped.
    check(PtlEQAlloc(interface_, fabric::send_slots + receive_slots, &events_), "allocate an event queue");
    // With no flow control, a put that finds no entry is dropped and the portal stays open.
    ptl_pt_index_t portal = 0;
    check(PtlPTAlloc(interface_, PTL_PT_ONLY_USE_ONCE, events_, PTL_PT_ANY, &portal), "allocate a portal");
    portal_ = portal;
    const ptl_md_t source{.start = pool_.bytes().data(),
                          .length = pool_.bytes().size(),
                          .options = PTL_MD_UNORDERED,
                          .eq_handle = events_,
                          .ct_handle = PTL_CT_NONE};
    if (PtlMDBind(interface_, &source, &source_) != PTL_OK)
      fabric::fail_to_pin("Portals", pool_, "it was refused");

    for (Slot slot = 0; slot < receive_slots; ++slot) spent_.push_back(slot);
    check(append_entries(), "append list entries");
    ptl_process_t self{};
    check(PtlGetPhysId(interface_, &self), "learn its address");
    info_.name = fabric::name_from(Name{self.phys.nid, self.phys.pid, portal});
  }

  ~PutLink() override {
    // Portals cannot cancel a put, so one that has not ended keeps its memory and what it will report to.
    if (portal_ && !close_portal()) {
      pool_.abandon();
      return;
    }
    if (source_ != PTL_INVALID_HANDLE) PtlMDRelease(source_);
    if (events_ != PTL_INVALID_HANDLE) PtlEQFree(events_);
  }

  std::unique_ptr<fabric::Remote> connect(Bytes name) override {
    auto destination = std::make_unique<Destination>();
    return take(name, destination->name) ? std::move(destination) : nullptr;
  }

  Outcome send(fabric::Remote& remote, Slot slot, std::uint32_t size) override {
    const Name& name = static_cast<Destination&>(remote).name;
    ptl_process_t target{};
    target.phys = {name.node, name.process};
    const int result = PtlPut(source_, pool_.outgoing(slot) - pool_.bytes().data(), size, PTL_NO_ACK_REQ,
                              target, name.portal, 0, 0, context_of(slot), 0);
    if (result != PTL_OK) return Outcome::failed;
    bound_for_[slot] = &remote;
    ++in_flight_;
    return Outcome::posted;
  }

  void poll(fabric::Harvest& harvest) override {
    append_entries();
    read_events(harvest, burst);
  }

  void stop() override { stopped_ = true; }

 private:
  void read_events(fabric::Harvest& harvest, std::size_t most_frames) {
    ptl_event_t event;
    while (harvest.arrived.size() < most_frames && PtlEQGet(events_, &event) == PTL_OK) {
      const auto slot = static_cast<Slot>(reinterpret_cast<std::uintptr_t>(event.user_ptr));
      const bool good = event.ni_fail_type == PTL_NI_OK;
      if (event.type == PTL_EVENT_SEND) {
        --in_flight_;
        harvest.finished.push_back(slot);
        harvest.failed_sends += good ? 0 : 1;
        // Each put to a peer that has gone may block while the library tries to connect.
        if (!good && !stopped_) bound_for_[slot]->given_up = true;
      } else if (event.type == PTL_EVENT_PUT) {
        entries_[slot].reset();
        spent_.push_back(slot);
        if (good) harvest.arrived.push_back({{pool_.incoming(slot), event.mlength}});
        harvest.dropped_arrivals += good ? 0 : 1;
      }
    }
  }

  // Those that are refused are left for the next time.
  int append_entries() {
    for (; !spent_.empty(); spent_.pop_back()) {
      const Slot slot = spent_.back();
      const ptl_le_t entry{.start = pool_.incoming(slot),
                           .length = pool_.shape().message_bytes,
                           .ct_handle = PTL_CT_NONE,
                           .uid = PTL_UID_ANY,
                           .options = PTL_LE_OP_PUT | PTL_LE_USE_ONCE | PTL_LE_IS_ACCESSIBLE |
                                      PTL_LE_EVENT_LINK_DISABLE | PTL_LE_EVENT_UNLINK_DISABLE};
      ptl_handle_le_t handle{};
      const int result =
          PtlLEAppend(interface_, *portal_, &entry, PTL_PRIORITY_LIST, context_of(slot), &handle);
      if (result != PTL_OK) return result;
      entries_[slot] = handle;
    }
    return PTL_OK;
  }

  // A portal with entries cannot be freed. The handle of one that was used is void, so the events come first.
  // False if a put is still under way, in either direction.
  bool close_portal() {
    PtlPTDisable(interface_, *portal_);
    const Instant deadline = Clock::now() + std::chrono::milliseconds{100};
    fabric::Harvest unwanted;
    bool busy = true;
    do {
      read_events(unwanted, SIZE_MAX);
      for (auto& entry : entries_) {
        if (entry && PtlLEUnlink(*entry) != PTL_IN_USE) entry.reset();
      }
      busy = in_flight_ != 0 ||
             std::ranges::any_of(entries_, [](const auto& entry) { return entry.has_value(); });
    } while (busy && Clock::now() < deadline);
    PtlPTFree(interface_, *portal_);
    return !busy;
  }

  ptl_handle_ni_t interface_;
  ptl_handle_eq_t events_ = PTL_INVALID_HANDLE;
  ptl_handle_md_t source_ = PTL_INVALID_HANDLE;
  std::optional<ptl_pt_index_t> portal_;
  std::size_t in_flight_ = 0;
  std::array<fabric::Remote*, fabric::send_slots> bound_for_{};
  bool stopped_ = false;  // and those have gone
  std::array<std::optional<ptl_handle_le_t>, receive_slots> entries_;
  std::vector<Slot> spent_;  // used, and not yet appended again
};

// Only the reference library's setting says where an interface is.
fabric::Placing placing() {
  const std::optional<std::string> name = environment("PTL_IFACE_NAME");
  for (const Interface& each : list_interfaces()) {
    if (each.name != name) continue;
    return {
        .interface = each.name, .numa_node = each.numa_node, .megabits_per_second = each.megabits_per_second};
  }
  return {};
}

std::unique_ptr<Driver> open(const RailSpec& spec, PortRange ports) {
  const fabric::Arguments none(spec, {});
  const std::string name = name_of(spec.device);
  std::uint32_t number = 0;
  if (!absl::SimpleAtoi(name, &number)) {
    fail(Errc::invalid_argument, "'{}' is not the number of a Portals interface; write it like portals:0",
         name);
  }
  ptl_ni_limits_t limits{};
  // It stays open for the life of the process. The reference library's PtlNIFini waits for every peer to
  // agree, which a dead one never does.
  const ptl_handle_ni_t interface = open_interface(number, limits);
  auto link = std::make_unique<PutLink>(interface, fabric::message_bytes_for(spec, limits.max_msg_size));
  link->open();
  return fabric::open_rail(spec, ports, std::move(link), placing());
}

// Portals has no call that lists its interfaces, and the only way to judge one is to open it.
std::vector<Device> list() {
  const fabric::Placing place = placing();
  // The reference library gives every number to the one that is named.
  const ptl_interface_t candidates = place.interface.empty() ? 4 : 1;
  std::vector<Device> devices;
  for (ptl_interface_t number = 0; number < candidates; ++number) {
    Device device{.rail = fmt::format("portals:{}", number),
                  .description = "a Portals 4 interface",
                  .numa_node = place.numa_node,
                  .megabits_per_second = place.megabits_per_second};
    try {
      ptl_ni_limits_t limits{};
      PtlNIFini(open_interface(number, limits));
    } catch (const Error& error) {
      device.obstacle = error.what();
    }
    if (number == 0 || device.obstacle.empty()) devices.push_back(std::move(device));
  }
  return devices;
}

}  // namespace
}  // namespace sluice::hw::portals

extern "C" [[gnu::visibility("default")]] const sluice::hw::Plugin sluice_plugin{
    .open = sluice::hw::portals::open, .list_devices = sluice::hw::portals::list};
