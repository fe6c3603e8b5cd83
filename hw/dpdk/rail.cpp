#include "hw/dpdk/rail.hpp"

#include <sys/epoll.h>

#include <vector>

#include "core/error.hpp"
#include "hw/dpdk/stack.hpp"

namespace sluice::hw::dpdk {
namespace {

using namespace std::chrono_literals;

// The clock is read once in so many polls, and the side looked at in case a frame came by another interface.
constexpr std::uint32_t polls_between_chores = 128;
// The ring hears of a checksummed packet before the side does, and more tend to follow.
constexpr std::uint32_t polls_to_watch_side = 64;
constexpr Duration port_chores_interval = 50ms;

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
  explicit Rail(RailPlan plan) : side_(std::move(plan.side)), port_(plan.port, counters_) {
    info_ = plan.info;
    info_.driver = "dpdk";
    info_.receive_bytes = port_.receive_slots() * info_.frame_size;
    info_.hugepages = port_.hugepages();
    if (port_.numa_node() >= 0) info_.numa_node = port_.numa_node();
    own_ = {port_.mac(), info_.address, plan.traffic_class};
    stack_ = plan.port.own_stack ? make_arp_stack(port_, own_, info_, plan.gateway, counters_)
                                 : make_kernel_stack(*side_, plan.port.interface_index, counters_);
    if (side_) either_ = watch_both(port_.descriptor(), side_->wait_descriptor());
    arrived_.reserve(Port::burst + 4096);
    for (std::size_t index = 0; index < Port::burst; ++index) point_at_blank(index);
  }

  std::span<const Fragment> receive() override {
    if (--polls_until_chores_ == 0) [[unlikely]] {
      do_chores();
    }
    arrived_.clear();
    for (const Bytes packet : port_.receive()) sort(packet);
    if (side_polls_left_ != 0) receive_from_side();
    if (port_.unsent() != 0) [[unlikely]] {
      flush();
    }
    return arrived_;
  }

  std::span<Fragment> reserve() override {
    return {blanks_.data(), port_.unsent() == 0 ? blanks_.size() : 0};
  }

  void transmit(std::size_t count) override {
    for (std::size_t index = 0; index < count;) index = queue_run(index, count);
    flush();
  }

  int wait_descriptor() override {
    polls_until_chores_ = 1;  // time will have passed
    if (port_.unsent() != 0 || stack_->held() != 0) return -1;
    if (!side_) return port_.descriptor();
    return side_->wait_descriptor() < 0 ? -1 : either_.get();
  }

 private:
  void point_at_blank(std::size_t index) { blanks_[index].data = port_.blank(index) + sizeof(FrameHeaders); }

  // Frames of one size for one peer have the same headers. Returns the index after the last of them.
  std::size_t queue_run(std::size_t index, std::size_t end) {
    const Fragment first = blanks_[index];
    const Mac* const hop = stack_->next_hop(first.remote, now_);
    if (hop == nullptr) [[unlikely]] {
      now_ = Clock::now();
      stack_->divert(first, now_);
      return index + 1;
    }
    const FrameHeaders headers = frame_headers(own_, *hop, first);
    for (; index < end && blanks_[index].size == first.size && blanks_[index].remote == first.remote &&
           blanks_[index].flow == first.flow;
         ++index) {
      store(port_.blank(index), headers);
      port_.queue_blank(index, sizeof headers + first.size);
      point_at_blank(index);
    }
    return index;
  }

  void sort(Bytes packet) {
    const auto datagram = parse_datagram(packet, own_.address);
    if (!datagram) [[unlikely]] {
      stack_->handle(packet, now_);
    } else if (datagram->checksummed && side_) {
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
    const std::uint64_t drops = side_->counters().receive_drops.get();
    counters_.receive_drops.add(drops - std::exchange(side_drops_, drops));
  }

  void flush() {
    port_.flush();
    counters_.fragments_in_use.set(port_.unsent() + stack_->held());
  }

  [[gnu::noinline]] void do_chores() {
    polls_until_chores_ = polls_between_chores;
    now_ = Clock::now();
    if (side_) side_polls_left_ = std::max(side_polls_left_, 1U);
    if (stack_->held() != 0) {
      stack_->tend(now_);
      flush();
    }
    if (now_ >= port_chores_at_) {
      port_chores_at_ = now_ + port_chores_interval;
      port_.tend(now_);
    }
  }

  std::unique_ptr<Driver> side_;
  Port port_;
  Station own_;
  std::unique_ptr<Stack> stack_;
  Fd either_;  // readable when the port or the side is

  Instant now_ = Clock::now();  // as of the last chores
  Instant port_chores_at_{};
  std::uint32_t polls_until_chores_ = 1;
  std::uint32_t side_polls_left_ = 0;
  std::uint64_t side_drops_ = 0;
  std::vector<Fragment> arrived_;
  std::array<Fragment, Port::burst> blanks_{};
};

}  // namespace

std::unique_ptr<Driver> open_rail(RailPlan plan) { return std::make_unique<Rail>(std::move(plan)); }

}  // namespace sluice::hw::dpdk
