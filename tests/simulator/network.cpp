#include "tests/simulator/network.hpp"

#include <gtest/gtest.h>

#include "dataplane/wire/frame.hpp"

namespace sluice::test {

class Network::Rail final : public hw::Driver, private hw::Lender {
 public:
  Rail(Network& network, NetAddress address, std::uint32_t frame_size)
      : network_(network), memory_(burst * frame_size) {
    info_ = {.driver = "simulated", .address = address, .frame_size = frame_size, .receive_bytes = 1 << 20};
    for (std::size_t at = 0; at < burst; ++at) outgoing_[at].data = &memory_[at * frame_size];
    network_.inboxes_[address.ip];
    while (loans_.size() < 8) loans_.push_back(std::make_shared<bool>());
  }
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;
  ~Rail() override {
    network_.inboxes_.erase(info_.address.ip);
    for (const Loan& loan : loans_) EXPECT_FALSE(*loan) << "a loan was never given back";
  }

  std::span<const hw::Fragment> receive() override {
    auto& inbox = network_.inboxes_[info_.address.ip];
    std::size_t count = 0;
    for (; count < burst && !inbox.empty() && inbox.begin()->first <= now(); ++count) {
      Frame& frame = held_[count] = std::move(inbox.extract(inbox.begin()).mapped());
      frame.loan = nullptr;
      incoming_[count] = {frame.bytes.data(), static_cast<std::uint32_t>(frame.bytes.size()), frame.from};
    }
    return std::span(incoming_).first(count);
  }

  std::span<hw::Fragment> reserve() override {
    return std::span(outgoing_).first(network_.chance(network_.faults.backed_up) ? 0 : burst);
  }

  void transmit(std::size_t count) override { send(count, nullptr); }

  hw::Lender* lender() override { return this; }

  // Any number will do: the simulation wakes a node when a frame arrives.
  int wait_descriptor() override { return 0; }

 private:
  static constexpr std::size_t burst = 16;

  void send(std::size_t count, const Loan& loan) {
    busy = true;
    for (std::size_t at = 0; at < count; ++at) network_.carry(info_.address, outgoing_[at], loan);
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
  std::vector<std::byte> memory_;
  std::array<hw::Fragment, burst> outgoing_{};
  std::array<hw::Fragment, burst> incoming_{};
  std::array<Frame, burst> held_;
  std::vector<Loan> loans_;
};

Network::Network(std::uint64_t seed) : random_(seed) { now_ = Instant{1h}; }

std::unique_ptr<hw::Driver> Network::make_rail(NetAddress address, std::uint32_t frame_size) {
  return std::make_unique<Rail>(*this, address, frame_size);
}

bool Network::chance(double probability) {
  return probability != 0 && std::uniform_real_distribution<>()(random_) < probability;
}

Instant Network::next_arrival() const {
  Instant next = never;
  for (const auto& [ip, inbox] : inboxes_) {
    const auto due = inbox.lower_bound(now_);
    if (due != inbox.end()) next = std::min(next, due->first);
  }
  return next;
}

void Network::carry(NetAddress from, const hw::Fragment& fragment, const Loan& loan) {
  const auto inbox = inboxes_.find(fragment.remote.ip);
  if (inbox == inboxes_.end() || (blocks && blocks(from, fragment.remote, fragment.size))) return;
  do {
    if (chance(faults.loss)) continue;
    Frame frame{from, {fragment.data, fragment.data + fragment.size}};
    // A repeat is made further on, from a copy; and forged acknowledgements prove nothing.
    if (faults.forgery == 0 && faults.duplication == 0) frame.loan = loan;
    std::vector<std::byte>& bytes = frame.bytes;
    if (chance(faults.corruption)) bytes[below(bytes.size())] ^= std::byte{1} << below(8);
    if (chance(faults.forgery)) {
      constexpr std::size_t headers = 96;
      bytes[below(std::min(bytes.size(), headers))] = static_cast<std::byte>(below(256));
      store(bytes.data(), dataplane::crc32c(Bytes(bytes).subspan(sizeof(std::uint32_t))));
    }
    inbox->second.emplace(now_ + delay + Duration(below(faults.jitter.count() + 1)), std::move(frame));
  } while (chance(faults.duplication));
}

}  // namespace sluice::test
