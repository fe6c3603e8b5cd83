#include "hw/dpdk/rail.hpp"

#include <sys/epoll.h>

#include <vector>

#include "core/error.hpp"
#include "hw/dpdk/queue.hpp"
#include "hw/dpdk/stack.hpp"

namespace sluice::hw::dpdk {
namespace {

using namespace std::chrono_literals;

// The clock is read once in so many polls, and the side looked at in case a frame came by another interface.
constexpr std::uint32_t polls_between_chores = 128;
// The ring hears of a checksummed packet before the side does, and more tend to follow.
constexpr std::uint32_t polls_to_watch_side = 64;
// A NIC is polled so fast that a system call at each round of chores would show.
constexpr Duration side_interval = 100us;
constexpr Duration port_chores_interval = 50ms;

void add_growth(Counter& total, const Counter& part, std::uint64_t& seen) {
  const std::uint64_t now = part.get();
  if (now > seen) total.add(now - seen);
  seen = now;
}

Fd watch_both(int first, int second) {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  for (const int descriptor : {first, second}) {
    epoll_event event{.events = EPOLLIN};
    if (epoll_ctl(epoll.get(), EPOLL_CTL_ADD, descriptor, &event) != 0)
      fail_system("watch the rail's sockets");
  }
  return epoll;
}

class Rail final : public Driver {
 public:
  Rail(RailPlan& plan, const std::shared_ptr<Port>& port, std::uint16_t index, const ArpLogs& logs)
      : side_(plan.sides.empty() ? nullptr : std::move(plan.sides.at(index))),
        queue_(port, index, counters_),
        offloads_(port->facts().offloads),
        side_has_checksummed_(plan.port.kind == DeviceKind::af_packet) {
    const PortFacts& facts = port->facts();
    info_ = plan.info;
    info_.driver = "dpdk";
    info_.queue = index;
    info_.receive_bytes = facts.receive_slots * info_.frame_size;
    info_.fragments = facts.buffers;
    info_.hugepages = facts.hugepages;
    if (facts.numa_node >= 0) info_.numa_node = facts.numa_node;
    if (facts.megabits_per_second != 0) info_.megabits_per_second = facts.megabits_per_second;
    own_ = {facts.mac, info_.address, plan.traffic_class};
    stack_ = plan.port.own_stack ? make_arp_stack(queue_, logs, own_, info_, plan.gateway, counters_)
                                 : make_kernel_stack(*side_, plan.port.interface_index, counters_);
    if (side_ && port->descriptor() >= 0) either_ = watch_both(port->descriptor(), side_->wait_descriptor());
    arrived_.reserve(Queue::burst + 4096);
    for (std::size_t blank = 0; blank < Queue::burst; ++blank) point_at_blank(blank);
  }

  std::span<const Fragment> receive() override {
    if (--polls_until_chores_ == 0) [[unlikely]] {
      do_chores();
    }
    arrived_.clear();
    for (const Packet& packet : queue_.receive()) sort(packet);
    if (side_polls_left_ != 0) receive_from_side();
    if (queue_.unsent() != 0) [[unlikely]] {
      flush();
    }
    return arrived_;
  }

  std::span<Fragment> reserve() override {
    return {blanks_.data(), queue_.unsent() == 0 ? blanks_.size() : 0};
  }

  void transmit(std::size_t count) override {
    for (std::size_t index = 0; index < count;) index = queue_run(index, count);
    flush();
  }

  int wait_descriptor() override {
    polls_until_chores_ = 1;  // time will have passed
    if (queue_.unsent() != 0 || stack_->held() != 0) return -1;
    if (!side_) return queue_.port().descriptor();
    return side_->wait_descriptor() < 0 ? -1 : either_.get();
  }

 private:
  bool has_link(Instant now) override {
    return queue_.port().config().own_stack ? queue_.port().has_link() : side_->link_up(now);
  }

  void point_at_blank(std::size_t index) { blanks_[index].data = queue_.blank(index) + sizeof(FrameHeaders); }

  // Frames of one size for one peer have the same headers. Returns the index after the last of them.
  std::size_t queue_run(std::size_t index, std::size_t end) {
    const Fragment first = blanks_[index];
    const Mac* const hop = stack_->next_hop(first.remote, now_);
    if (hop == nullptr) [[unlikely]] {
      now_ = Clock::now();
      stack_->divert(first, now_);
      return index + 1;
    }
    const FrameHeaders headers = frame_headers(own_, *hop, first, offloads_);
    for (; index < end && blanks_[index].size == first.size && blanks_[index].remote == first.remote &&
           blanks_[index].flow == first.flow;
         ++index) {
      store(queue_.blank(index), headers);
      queue_.queue_blank(index, sizeof headers + first.size);
      point_at_blank(index);
    }
    return index;
  }

  void sort(const Packet& packet) {
    const auto datagram = parse_datagram(packet, own_.address);
    if (!datagram) [[unlikely]] {
      stack_->handle(packet.bytes, now_);
    } else if (datagram->checksummed && side_has_checksummed_) {
      side_polls_left_ = polls_to_watch_side;
    } else if (const Bytes payload = datagram->payload;
               !payload.empty() && payload.size() <= max_frame_size) {
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the buffer is the port's, and writable
      arrived_.push_back({const_cast<std::byte*>(payload.data()), static_cast<std::uint32_t>(payload.size()),
                          datagram->source, 0, datagram->congested});
    }
  }

  // Side frames go first: a peer sends that way only until it knows our link address.
  void receive_from_side() {
    const std::span<const Fragment> frames = side_->receive();
    side_polls_left_ = frames.empty() ? side_polls_left_ - 1 : polls_to_watch_side;
    arrived_.insert(arrived_.begin(), frames.begin(), frames.end());
    add_growth(counters_.receive_drops, side_->counters().receive_drops, side_drops_);
  }

  void flush() {
    queue_.flush();
    counters_.fragments_in_use.set(queue_.unsent() + stack_->held());
  }

  [[gnu::noinline]] void do_chores() {
    polls_until_chores_ = polls_between_chores;
    now_ = Clock::now();
    if (side_ && (side_has_checksummed_ || now_ >= look_aside_at_)) {
      look_aside_at_ = now_ + side_interval;
      side_polls_left_ = std::max(side_polls_left_, 1U);
    }
    const bool was_holding = stack_->held() != 0;
    stack_->tend(now_);
    if (was_holding) flush();
    if (info_.queue == 0 && now_ >= port_chores_at_) {
      port_chores_at_ = now_ + port_chores_interval;
      tend_port();
    }
  }

  // The first queue reports what the whole device has dropped.
  void tend_port() {
    queue_.port().tend(now_);
    const RailCounters& device = queue_.port().counters();
    add_growth(counters_.receive_drops, device.receive_drops, device_drops_);
    add_growth(counters_.send_failures, device.send_failures, device_failures_);
  }

  std::unique_ptr<Driver> side_;
  Queue queue_;
  ChecksumOffloads offloads_;
  bool side_has_checksummed_;
  Station own_;
  std::unique_ptr<Stack> stack_;
  Fd either_;  // readable when the port or the side is

  Instant now_ = Clock::now();  // as of the last chores
  Instant port_chores_at_{};
  Instant look_aside_at_{};
  std::uint32_t polls_until_chores_ = 1;
  std::uint32_t side_polls_left_ = 0;
  std::uint64_t side_drops_ = 0;
  std::uint64_t device_drops_ = 0;
  std::uint64_t device_failures_ = 0;
  std::vector<Fragment> arrived_;
  std::array<Fragment, Queue::burst> blanks_{};
};

}  // namespace

Queues open_rail(RailPlan plan) {
  const std::shared_ptr<Port> port = Port::open(plan.port);
  const std::uint16_t count = port->facts().queues;
  const auto logs = std::make_shared<std::vector<ArpLog>>(count);
  Queues queues;
  for (std::uint16_t index = 0; index < count; ++index)
    queues.push_back(std::make_unique<Rail>(plan, port, index, logs));
  return queues;
}

}  // namespace sluice::hw::dpdk
