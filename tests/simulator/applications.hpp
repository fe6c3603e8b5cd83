// Programs that run on simulated nodes for as long as the cluster does.
#pragma once

#include "tests/simulator/node.hpp"

namespace sluice::test {

// Keeps `depth` messages on their way.
class Stream {
 public:
  Stream(Node& from, Node& to, std::size_t size, std::size_t depth);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  // Since the last call.
  std::uint64_t take_bytes() { return std::exchange(bytes_, 0); }
  void stop() { stopped_ = true; }

 private:
  Payload message_;
  Payload received_;
  Context sent_{};
  Context arrived_{};
  std::uint64_t bytes_ = 0;
  bool stopped_ = false;
};

// Eight bytes there and back, over and over.
class PingPong {
 public:
  PingPong(Node& from, Node& to);
  PingPong(const PingPong&) = delete;
  PingPong& operator=(const PingPong&) = delete;

  // The round trip that this share of those since the last call did not exceed. One under way counts too.
  Duration take_quantile(double share);

 private:
  Payload word_ = Payload(8);
  Context pinged_{};
  Context ponged_{};
  Instant sent_at_{};
  std::vector<Duration> round_trips_;
};

enum class TcpKind : std::uint8_t { cubic, reno };  // Cubic leaves slow start when the round trip grows

// One end of a flow with TCP's congestion control, without ECN or pacing. It shares no code with the engine,
// and repeats nothing, since only its share of a queue matters.
class TcpEnd final : public Machine {
 public:
  TcpEnd(Network& network, Ipv4 ip, const RailSettings& settings);

  [[nodiscard]] NetAddress address() const { return rail_->info().address; }
  void send_to(const TcpEnd& other, TcpKind kind) {
    peer_ = other.address();
    kind_ = kind;
  }
  void stop() { peer_ = {}; }
  std::uint64_t take_bytes() { return std::exchange(received_bytes_, 0); }

  Instant step() override;

 private:
  struct Segment {
    std::uint64_t number = 0;
    Instant sent{};
  };

  bool send(NetAddress to, const Segment& segment, std::uint32_t size);
  void acknowledged(const Segment& segment);
  void begin_epoch(double kept);

  std::unique_ptr<hw::Driver> rail_;
  NetAddress peer_;
  TcpKind kind_{};
  std::uint64_t received_bytes_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t acknowledged_end_ = 0;
  std::uint64_t recovery_end_ = 0;
  double window_ = 10;
  double peak_ = 0;  // zero in slow start
  double kept_ = 1;
  int slow_answers_ = 0;  // in a row
  Duration lowest_ = Duration::max();
  Instant lost_at_{};
  Instant heard_at_{};
};

}  // namespace sluice::test
