// A simulated machine with an engine and its handshaker and no endpoint, as a daemon has them: many ports,
// whose listeners may run out of room.
#pragma once

#include "dataplane/engine.hpp"
#include "dataplane/handshaker.hpp"
#include "tests/simulator/node.hpp"

namespace sluice::test {

// Takes everything, and keeps only counts.
class CountingListener : public ChannelListener {
 public:
  void accepted(ChannelId channel, EndpointId /*peer*/) override { last_accepted = channel; }
  std::size_t deliver(ChannelId /*channel*/, Bytes bytes) override {
    delivered += bytes.size();
    return bytes.size();
  }
  void closed(ChannelId /*channel*/, Errc cause) override { last_cause = cause; }
  void filled(Cookie /*sink*/) override { ++sinks_filled; }
  void pushed(Cookie /*push*/) override {}
  void answered(Cookie /*question*/, Errc error, const Locator& /*locator*/) override { last_answer = error; }

  ChannelId last_accepted{};
  Errc last_cause = Errc::ok;
  Errc last_answer = Errc::would_block;
  std::uint64_t delivered = 0;
  std::uint64_t sinks_filled = 0;
};

class BareEngine final : public Machine {
 public:
  BareEngine(Network& network, Ipv4 ip, const NodeSettings& settings);
  ~BareEngine() override;

  dataplane::Engine* operator->() { return &engine_; }
  dataplane::Engine& operator*() { return engine_; }
  dataplane::PortId attach(ChannelListener& listener);
  // Of a record whose bytes do not matter. False if the channel is full.
  bool send(ChannelId channel, std::size_t size);

  Instant step() override;

  // Real time that its steps took, the simulated rails' part included, while `timed`.
  bool timed = false;
  Duration spent{};

 private:
  [[nodiscard]] std::vector<hw::Driver*> drivers() const;
  std::size_t negotiate();

  Network& network_;
  hw::Rails rails_;
  dataplane::EngineConfig config_;
  dataplane::Engine engine_;
  dataplane::Handshaker handshaker_;
  std::vector<int> descriptors_;
};

}  // namespace sluice::test
