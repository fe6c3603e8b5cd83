#include "tests/simulator/network.hpp"

#include "dataplane/wire/frame.hpp"

namespace sluice::test {

class Network::Rail final : public hw::Driver {
 public:
  Rail(Network& network, NetAddress address, std::uint32_t frame_size)
      : network_(network), memory_(burst * frame_size) {
    info_ = {.driver = "simulated", .address = address, .frame_size = frame_size, .receive_bytes = 1 << 20};
    for (std::size_t at = 0; at < burst; ++at) outgoing_[at].data = &memory_[at * frame_size];
    network_.inboxes_[address.ip];
  }
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;
  ~Rail() override { network_.inboxes_.erase(info_.address.ip); }

  std::span<const hw::Fragment> receive() override {
    auto& inbox = network_.inboxes_[info_.address.ip];
    std::size_t count = 0;
    for (; count < burst && !inbox.empty() && inbox.begin()->first <= now(); ++count) {
      Frame& frame = held_[count] = std::move(inbox.extract(inbox.begin()).mapped());
      incoming_[count] = {frame.bytes.data(), static_cast<std::uint32_t>(frame.bytes.size()), frame.from};
    }
    return std::span(incoming_).first(count);
  }

  std::span<hw::Fragment> reserve() override {
    return std::span(outgoing_).first(network_.chance(network_.faults.backed_up) ? 0 : burst);
  }

  void transmit(std::size_t count) override {
    busy = true;
    for (std::size_t at = 0; at < count; ++at) network_.carry(info_.address, outgoing_[at]);
    busy = false;
  }

  // Any number will do: the simulation wakes a node when a frame arrives.
  int wait_descriptor() override { return 0; }

 private:
  static constexpr std::size_t burst = 16;

  Network& network_;
  std::vector<std::byte> memory_;
  std::array<hw::Fragment, burst> outgoing_{};
  std::array<hw::Fragment, burst> incoming_{};
  std::array<Frame, burst> held_;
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

void Network::carry(NetAddress from, const hw::Fragment& fragment) {
  const auto inbox = inboxes_.find(fragment.remote.ip);
  if (inbox == inboxes_.end() || (blocks && blocks(from, fragment.remote, fragment.size))) return;
  do {
    if (chance(faults.loss)) continue;
    Frame frame{from, {fragment.data, fragment.data + fragment.size}};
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
