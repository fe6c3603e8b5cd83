#include "tests/simulator/network.hpp"

#include <gtest/gtest.h>

#include "dataplane/wire/frame.hpp"

namespace sluice::test {

class Network::Rail final : public hw::Driver, private hw::Lender {
 public:
  Rail(Network& network, NetAddress address, const RailSettings& settings)
      : cable(settings.cable),
        inward(std::make_shared<CableQueue>(cable.gigabits)),
        network_(network),
        owner_(network.owner),
        outward_(cable.gigabits),
        memory_(burst * settings.frame_size) {
    info_ = {.driver = "simulated",
             .address = address,
             .prefix = 16,
             .frame_size = settings.frame_size,
             .receive_bytes = settings.receive_bytes};
    for (std::size_t at = 0; at < burst; ++at) outgoing_[at].data = &memory_[at * settings.frame_size];
    network_.rails_[address.ip] = this;
    while (loans_.size() < 8) loans_.push_back(std::make_shared<bool>());
  }
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;
  ~Rail() override {
    network_.rails_.erase(info_.address.ip);
    for (Frame* frame : held_) network_.recycle(frame);
    for (Frame* frame : inbox_) network_.recycle(frame);
    for (const Loan& loan : loans_) EXPECT_FALSE(*loan) << "a loan was never given back";
  }

  void arrive(Frame* frame) {
    const std::size_t size = frame->bytes.size();
    if (size > info_.frame_size) return network_.recycle(frame);
    // A driver promises less than it has.
    if (inbox_bytes_ > info_.receive_bytes / 3 * 4) {
      ++network_.overflows;
      return network_.recycle(frame);
    }
    inbox_.push_back(frame);
    inbox_bytes_ += size;
    network_.wakeups.no_later_than(owner_, now());
  }

  std::span<const hw::Fragment> receive() override {
    busy = true;
    for (Frame* frame : held_) network_.recycle(frame);
    held_.clear();
    for (; held_.size() < burst && !inbox_.empty(); inbox_.pop_front()) {
      Frame& frame = *inbox_.front();
      const auto size = static_cast<std::uint32_t>(frame.bytes.size());
      incoming_[held_.size()] = {
          .data = frame.bytes.data(), .size = size, .remote = frame.from, .congested = frame.marked};
      held_.push_back(&frame);
      frame.loan = nullptr;
      inbox_bytes_ -= size;
    }
    busy = false;
    return std::span(incoming_).first(held_.size());
  }

  std::span<hw::Fragment> reserve() override {
    if (outward_.bytes(now()) > device_bytes) {
      network_.wakeups.no_later_than(owner_, outward_.down_to(device_bytes / 2));
      return {};
    }
    const bool full =
        network_.chance(network_.faults.backed_up) || (network_.jammed && network_.jammed(info_.address.ip));
    return std::span(outgoing_).first(full ? 0 : burst);
  }

  void transmit(std::size_t count) override { send(count, nullptr); }

  hw::Lender* lender() override { return this; }

  // Any number will do: the simulation wakes a node when a frame arrives.
  int wait_descriptor() override { return 0; }

  const Cable cable;
  std::shared_ptr<CableQueue> inward;

 private:
  static constexpr std::size_t burst = 16;
  static constexpr std::size_t device_bytes = 1 << 20;

  void send(std::size_t count, const Loan& loan) {
    busy = true;
    for (const hw::Fragment& fragment : std::span(outgoing_).first(count)) {
      if (fragment.size > info_.frame_size) ADD_FAILURE() << "a frame overran its fragment";
      const auto port = static_cast<std::uint16_t>(info_.address.port + fragment.flow % hw::flow_count);
      network_.carry({info_.address.ip, port}, fragment, loan, outward_.add(fragment.size, now()));
    }
    busy = false;
  }

  std::span<hw::Fragment> borrow() override {
    return spare_loan() == loans_.end() ? std::span<hw::Fragment>() : reserve();
  }

  hw::LoanId lend(std::size_t count) override {
    const auto loan = spare_loan();
    **loan = true;
    send(count, *loan);
    return hw::LoanId(loan - loans_.begin());
  }

  void give_back(hw::LoanId id, bool arrived) override {
    Loan& loan = loans_.at(raw(id));
    EXPECT_TRUE(std::exchange(*loan, false)) << "a loan was given back twice";
    if (loan.use_count() == 1) return;
    EXPECT_FALSE(arrived) << "a frame that is still on its way could be overwritten";
    loan = std::make_shared<bool>();
  }

  std::vector<Loan>::iterator spare_loan() {
    return std::find_if(loans_.begin(), loans_.end(), [](const Loan& loan) { return !*loan; });
  }

  Network& network_;
  std::uint32_t owner_;
  CableQueue outward_;
  std::vector<std::byte> memory_;
  std::array<hw::Fragment, burst> outgoing_{};
  std::array<hw::Fragment, burst> incoming_{};
  std::deque<Frame*> inbox_;
  std::size_t inbox_bytes_ = 0;
  std::vector<Frame*> held_;
  std::vector<Loan> loans_;
};

Network::Network(std::uint64_t seed) : random_(seed) { now_ = Instant{1h}; }

std::unique_ptr<hw::Driver> Network::make_rail(NetAddress address, const RailSettings& settings) {
  return std::make_unique<Rail>(*this, address, settings);
}

void Network::share_queue(Ipv4 first, Ipv4 second) { rails_.at(second)->inward = rails_.at(first)->inward; }

void Network::inject(NetAddress from, NetAddress to, Bytes bytes) {
  Frame& frame = frames_.emplace_back(Frame{.from = from, .to = to.ip, .bytes{bytes.begin(), bytes.end()}});
  cross_switch(&frame, *rails_.at(to.ip), now_);
}

void Network::carry(NetAddress from, const hw::Fragment& fragment, const Loan& loan, Instant leaves) {
  if (watches) watches(from, fragment.remote, {fragment.data, fragment.size});
  const auto rail = rails_.find(fragment.remote.ip);
  if (rail == rails_.end() || fragment.remote.port != rail->second->info().address.port) return;
  if (blocks && blocks(from, fragment.remote, fragment.size)) return;
  do {
    if (chance(faults.loss)) continue;
    if (spare_.empty()) spare_.push_back(&frames_.emplace_back());
    Frame& frame = *spare_.back();
    spare_.pop_back();
    frame.from = from;
    frame.to = fragment.remote.ip;
    frame.past_switch = frame.marked = false;
    frame.bytes.assign(fragment.data, fragment.data + fragment.size);
    // A repeat is made further on, from a copy; and forged acknowledgements prove nothing.
    if (faults.forgery == 0 && faults.duplication == 0) frame.loan = loan;
    damage(frame.bytes);
    if (rail->second->cable.gigabits == 0) {
      cross_switch(&frame, *rail->second, leaves);
    } else {
      events_.push({leaves, ++event_count_, &frame});
    }
  } while (chance(faults.duplication));
}

void Network::damage(std::vector<std::byte>& bytes) {
  if (chance(faults.corruption)) bytes[below(bytes.size())] ^= std::byte{1} << below(8);
  if (chance(faults.forgery)) {
    constexpr std::size_t headers = 128;
    bytes[below(std::min(bytes.size(), headers))] = static_cast<std::byte>(below(256));
    dataplane::add_checksum(bytes);
  }
}

void Network::cross_switch(Frame* frame, Rail& rail, Instant now) {
  const std::size_t queued = rail.inward->bytes(now);
  if (queued > rail.cable.buffer_bytes) {
    ++overflows;
    return recycle(frame);
  }
  frame->past_switch = true;
  frame->marked = rail.cable.mark_bytes != 0 && queued > rail.cable.mark_bytes;
  const Duration jitter{faults.jitter == 0ns ? 0 : below(faults.jitter.count() + 1)};
  const Instant left = rail.cable.gigabits == 0 ? now : rail.inward->add(frame->bytes.size(), now);
  events_.push({left + delay + rail.cable.delay + jitter, ++event_count_, frame});
}

void Network::deliver_due() {
  busy = true;
  while (next_event() <= now_) {
    const Event event = events_.top();
    events_.pop();
    const auto rail = rails_.find(event.frame->to);
    if (rail == rails_.end()) {
      recycle(event.frame);
    } else if (event.frame->past_switch) {
      rail->second->arrive(event.frame);
    } else {
      cross_switch(event.frame, *rail->second, event.when);
    }
  }
  busy = false;
}

void Network::recycle(Frame* frame) {
  frame->loan = nullptr;
  spare_.push_back(frame);
}

}  // namespace sluice::test
