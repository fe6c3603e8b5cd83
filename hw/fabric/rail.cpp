#include "hw/fabric/rail.hpp"

#include <sys/epoll.h>

#include <fstream>

#include "core/error.hpp"
#include "core/signal.hpp"
#include "hw/fabric/sender.hpp"

namespace sluice::hw::fabric {
namespace {

// The kernel's tick: a few milliseconds coarse, and read in a few nanoseconds.
Instant coarse_now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return Instant(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec));
}

class Rail final : public Driver {
 public:
  Rail(const RailInfo& info, BoundSocket socket, std::unique_ptr<Link> link)
      : link_(std::move(link)),
        socket_(std::move(socket), info_, counters_),
        directory_(*link_, socket_, info_),
        sender_(*link_, directory_, socket_, info.address, counters_) {
    info_ = info;
    if (!epoll_ || !watch(socket_.descriptor()) || !watch(bell_.descriptor())) fail_system("watch a rail");
    harvest_.arrived.reserve(most_arrivals);
    harvest_.finished.reserve(send_slots);
    frames_.reserve(most_arrivals + SideSocket::burst);
  }

  // The directory's Remotes go before the link does, and must outlive their sends.
  ~Rail() override { link_->stop(); }

  std::span<const Fragment> receive() override {
    const Instant now = coarse_now();
    frames_.clear();
    if (std::exchange(rung_, false)) [[unlikely]] {
      bell_.lower();
    }
    read_link(now);
    if (socket_.due(now) || (slept_ && frames_.empty())) [[unlikely]] {
      read_socket(now);
    }
    if (sender_.backed_up()) [[unlikely]] {
      sender_.retry(now);
    }
    return frames_;
  }

  std::span<Fragment> reserve() override { return sender_.reserve(); }
  void transmit(std::size_t count) override { sender_.transmit(count, coarse_now()); }

  int wait_descriptor() override {
    slept_ = true;
    const Wait wait = link_->arm();
    if (wait.descriptor < 0 || sender_.backed_up()) return -1;
    if (!watching_link_ && !watch(wait.descriptor)) return -1;
    watching_link_ = true;
    if (wait.ready && !std::exchange(rung_, true)) bell_.raise();
    return epoll_.get();
  }

  [[nodiscard]] std::shared_ptr<Rdma> open_rdma() const override { return link_->open_rdma(); }

  [[nodiscard]] std::string_view carrier(NetAddress peer) const override {
    return directory_.is_foreign(peer) ? "udp" : std::string_view(info_.driver);
  }

 private:
  bool has_link(Instant /*now*/) override {
    const bool up = link_->has_link();
    if (link_->take_move()) directory_.start_afresh();
    return up;
  }

  bool watch(int descriptor) {
    epoll_event event{.events = EPOLLIN};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0;
  }

  void read_link(Instant now) {
    harvest_.arrived.clear();
    harvest_.finished.clear();
    link_->poll(harvest_);
    for (const Slot slot : harvest_.finished) sender_.finished(slot, now);
    for (const Arrival& arrival : harvest_.arrived) open_envelope(arrival);
    if ((harvest_.failed_sends | harvest_.dropped_arrivals) != 0) [[unlikely]] {
      counters_.send_failures.add(std::exchange(harvest_.failed_sends, 0));
      counters_.receive_drops.add(std::exchange(harvest_.dropped_arrivals, 0));
    }
  }

  void open_envelope(const Arrival& arrival) {
    Bytes rest = arrival.message;
    Envelope envelope;
    if (!take(rest, envelope) || envelope.size > rest.size() || envelope.to != directory_.token()) {
      return counters_.receive_drops.add();
    }
    const NetAddress source{envelope.source_ip, envelope.source_port};
    directory_.heard(source, envelope.from);
    frames_.push_back(
        {arrival.message.data() + sizeof envelope, envelope.size, source, 0, arrival.congested});
  }

  void read_socket(Instant now) {
    slept_ = false;
    directory_.tend(now);
    for (const Fragment& datagram : socket_.receive(now)) {
      if (!directory_.take(datagram, now)) frames_.push_back(datagram);
    }
  }

  std::unique_ptr<Link> link_;
  SideSocket socket_;
  Directory directory_;
  Sender sender_;
  Fd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  Signal bell_;  // stands in for a link that is ready
  bool rung_ = false;
  bool slept_ = false;
  bool watching_link_ = false;
  Harvest harvest_;
  std::vector<Fragment> frames_;
};

}  // namespace

Placing placing_of_rdma_device(std::string_view device, std::uint32_t port) {
  const std::string folder = fmt::format("/sys/class/infiniband/{}", device);
  Placing placing;
  std::ifstream(folder + "/device/numa_node") >> placing.numa_node;
  std::ifstream(fmt::format("{}/ports/{}/gid_attrs/ndevs/0", folder, port)) >> placing.interface;  // on RoCE
  double gigabits = 0;
  std::ifstream(fmt::format("{}/ports/{}/rate", folder, port)) >> gigabits;
  placing.megabits_per_second = static_cast<std::uint32_t>(gigabits * 1000);
  return placing;
}

Interface side_interface(const RailSpec& spec, const Placing& placing) {
  const std::optional<Ipv4> ip = spec.address ? spec.address->ip : placing.ip;
  for (const Interface& each : list_interfaces()) {
    if (!each.address || (ip ? each.address->ip != *ip : each.name != placing.interface)) continue;
    if (each.up || spec.address) return interface_named(each.name, each.address);
  }
  if (spec.address) {
    fail(Errc::invalid_argument,
         "no interface has address {}; a {} rail is found through one of the kernel's, which `ip address` "
         "lists",
         to_string(spec.address->ip), spec.driver);
  }
  return default_interface();
}

std::uint32_t message_bytes_for(const RailSpec& spec, std::size_t most) {
  if (most < min_frame_size + sizeof(Envelope)) {
    fail(Errc::invalid_argument, "{} carries only {} bytes at a time; raise its MTU to at least 1024",
         name_of(spec.device), most);
  }
  const std::size_t wanted = spec.mtu ? frame_size_for(*spec.mtu) + sizeof(Envelope) : max_message_bytes;
  return static_cast<std::uint32_t>(std::min(most, wanted));
}

std::unique_ptr<Driver> open_rail(const RailSpec& spec, PortRange ports, std::unique_ptr<Link> link,
                                  const Placing& placing) {
  if (link->info().name.size() > max_name_bytes) {
    fail(Errc::limit_exceeded, "{} has addresses of {} bytes, and at most {} fit; use another device",
         name_of(spec.device), link->info().name.size(), max_name_bytes);
  }
  const Interface interface = side_interface(spec, placing);
  BoundSocket socket = bind_udp(interface.address->ip, ports);
  const std::uint32_t frame_size = link->pool().shape().message_bytes - std::uint32_t{sizeof(Envelope)};
  const RailInfo info{.driver = spec.driver,
                      .device = name_of(spec.device),
                      .address = socket.address,
                      .prefix = interface.address->prefix,
                      .frame_size = frame_size,
                      .receive_bytes = link->info().receive_depth * frame_size,
                      .numa_node = placing.numa_node,
                      .hugepages = link->pool().huge(),
                      .megabits_per_second = placing.megabits_per_second,
                      .fragments = send_slots};
  return std::make_unique<Rail>(info, std::move(socket), std::move(link));
}

void fail_to_pin(std::string_view device, const Pool& pool, std::string_view cause) {
  fail(Errc::system_failure,
       "{} cannot pin {} KiB for frames: {}; raise `ulimit -l`, or LimitMEMLOCK for a service", device,
       pool.bytes().size() >> 10U, cause);
}

}  // namespace sluice::hw::fabric
