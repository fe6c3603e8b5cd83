#include <vector>

#include "hw/dpdk/queue.hpp"
#include "hw/dpdk/stack.hpp"
#include "hw/socket.hpp"

namespace sluice::hw::dpdk {
namespace {

using namespace std::chrono_literals;

constexpr Duration retry_interval = 100ms;
constexpr Duration hold_time = 1s;
constexpr Duration trust_time = 10s;  // after which an address is still used, but checked

class ArpStack final : public Stack {
 public:
  ArpStack(Queue& queue, ArpLogs logs, const Station& own, const RailInfo& rail, std::optional<Ipv4> gateway,
           RailCounters& counters)
      : queue_(queue),
        logs_(std::move(logs)),
        next_in_log_(logs_->size()),
        rail_(rail),
        own_(own),
        gateway_(gateway),
        failures_(counters.send_failures),
        scratch_(sizeof(FrameHeaders) + rail.frame_size) {
    for (Held& each : held_) each.packet.reserve(scratch_.size());
  }

  const Mac* next_hop(NetAddress remote, Instant now) override {
    const std::optional<Ipv4> hop = route(remote.ip);
    return hop ? resolve(*hop, now) : nullptr;
  }

  void divert(const Fragment& frame, Instant now) override {
    const std::optional<Ipv4> hop = route(frame.remote.ip);
    if (!hop || held_count_ == held_.size()) {
      failures_.note(rail_, frame.remote, hop ? EHOSTUNREACH : ENETUNREACH, 1);
      return;
    }
    Held& held = held_[held_count_++];
    held.hop = *hop;
    held.frame = frame;
    held.deadline = now + hold_time;
    held.packet.resize(sizeof(FrameHeaders));
    held.packet.insert(held.packet.end(), frame.data, frame.data + frame.size);
  }

  void handle(Bytes packet, Instant now) override {
    if (const auto arp = parse_arp(packet)) {
      handle_arp(*arp, now);
    } else if (const Bytes answer = answer_ping(packet, own_, scratch_); !answer.empty()) {
      queue_.queue_copy(answer);
    }
  }

  [[nodiscard]] std::size_t held() const override { return held_count_; }

  void tend(Instant now) override {
    for (std::size_t queue = 0; queue < logs_->size(); ++queue) {
      (*logs_)[queue].read(next_in_log_[queue], [&](const Sighting& sighting) { learn(sighting, now); });
    }
    std::size_t kept = 0;
    for (Held& held : std::span(held_).first(held_count_)) {
      if (const Mac* const mac = resolve(held.hop, now)) {
        store(held.packet.data(), frame_headers(own_, *mac, held.frame));
        queue_.queue_copy(held.packet);
      } else if (now >= held.deadline) {
        failures_.note(rail_, held.frame.remote, EHOSTUNREACH, 1);
      } else {
        std::swap(held, held_[kept++]);
      }
    }
    held_count_ = kept;
  }

 private:
  struct Held {
    Ipv4 hop{};
    Fragment frame;  // whose bytes have moved into `packet`
    Instant deadline;
    std::vector<std::byte> packet;
  };

  [[nodiscard]] bool on_link(Ipv4 ip) const { return Subnet{own_.address.ip, rail_.prefix}.contains(ip); }
  [[nodiscard]] std::optional<Ipv4> route(Ipv4 ip) const { return on_link(ip) ? ip : gateway_; }

  const Mac* resolve(Ipv4 ip, Instant now) {
    Neighbour& neighbour = neighbours_[ip];
    if (now >= neighbour.ask_at) [[unlikely]] {
      neighbour.ask_at = now + (neighbour.known ? hold_time : retry_interval);
      send_arp(ArpPacket::request, broadcast_mac, ip);
    }
    return neighbour.known ? &neighbour.mac : nullptr;
  }

  void handle_arp(const ArpPacket& arp, Instant now) {
    const Ipv4 sender = arp.sender_ip;
    const bool for_us = Ipv4{arp.target_ip} == own_.address.ip;
    if (sender == own_.address.ip) return;
    if (for_us && arp.operation == ArpPacket::request) send_arp(ArpPacket::reply, arp.sender_mac, sender);
    if (!on_link(sender)) return;
    (*logs_)[rail_.queue].add({sender, arp.sender_mac, for_us});
    tend(now);
  }

  // As RFC 826 has it: anyone's packet updates an entry, but only one for us makes an entry.
  void learn(const Sighting& sighting, Instant now) {
    if (!sighting.for_us && neighbours_.find(sighting.ip) == nullptr) return;
    neighbours_[sighting.ip] = {
        .ip = sighting.ip, .mac = sighting.mac, .known = true, .ask_at = now + trust_time};
  }

  void send_arp(std::uint16_t operation, const Mac& to, Ipv4 target) {
    const ArpPacket arp{.ethernet = {to, own_.mac, ethertype_arp},
                        .operation = operation,
                        .sender_mac = own_.mac,
                        .sender_ip = own_.address.ip,
                        .target_mac = operation == ArpPacket::reply ? to : Mac{},
                        .target_ip = target};
    queue_.queue_copy(std::as_bytes(std::span(&arp, 1)));
  }

  Queue& queue_;
  ArpLogs logs_;
  std::vector<std::uint64_t> next_in_log_;
  const RailInfo& rail_;
  Station own_;
  std::optional<Ipv4> gateway_;
  SendFailures failures_;
  std::vector<std::byte> scratch_;
  std::size_t held_count_ = 0;
  std::array<Held, 4 * Queue::burst> held_;  // frames that wait for an answer to ARP
  Neighbours neighbours_;
};

}  // namespace

std::unique_ptr<Stack> make_arp_stack(Queue& queue, ArpLogs logs, const Station& own, const RailInfo& rail,
                                      std::optional<Ipv4> gateway, RailCounters& counters) {
  return std::make_unique<ArpStack>(queue, std::move(logs), own, rail, gateway, counters);
}

}  // namespace sluice::hw::dpdk
