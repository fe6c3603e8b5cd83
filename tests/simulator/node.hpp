// Simulated nodes: each a real endpoint's exchange on a real embedded engine, all in one thread.
#pragma once

#include <deque>
#include <list>
#include <optional>

#include "matching/exchange.hpp"
#include "node/embedded/embedded_route.hpp"
#include "tests/simulator/network.hpp"

namespace sluice::test {

using Payload = std::vector<std::byte>;

// Different for each seed, at every offset.
Payload pattern(std::size_t size, std::uint64_t seed);

struct NodeSettings {
  std::uint32_t frame_size = 1472;
  dataplane::EngineConfig engine;
  matching::Config matching{.unexpected_bytes = 16 << 20, .unexpected_messages = 1 << 20};
};

class Node {
 public:
  // An operation. It and its buffer last as long as the node.
  struct Job {
    Payload bytes;
    Ticket ticket{};
    std::optional<Status> status;
    int completions = 0;

    [[nodiscard]] Errc error() const { return status ? status->error : Errc::would_block; }
  };

  Node(Network& network, Ipv4 ip, NodeSettings settings);

  [[nodiscard]] Ipv4 ip() const { return route_->locator().ip; }
  [[nodiscard]] const Locator& locator() const { return route_->locator(); }
  Peer connect(const Node& other) { return exchange.connect(other.locator()); }

  Job& send(Peer peer, Tag tag, Payload bytes, const SendOptions& options = {});
  Job& receive(Peer source, Filter filter, std::size_t room, Deadline deadline = never);

  [[nodiscard]] std::size_t pending() const { return pending_; }
  [[nodiscard]] bool drained() const { return exchange.settled() && route_->drained(); }
  [[nodiscard]] Statistics statistics() const;

  // One pass. Returns when it next needs one, if no frame comes.
  Instant step();

  matching::Exchange exchange;
  std::vector<Status> departures;
  bool paused = false;

 private:
  Context add_job(Payload bytes);

  std::deque<Job> jobs_;
  std::size_t pending_ = 0;
  std::vector<int> descriptors_;
  std::unique_ptr<HomeRoute> route_;
};

class Cluster {
 public:
  explicit Cluster(std::uint64_t seed) : network(seed) {}

  Node& add(const NodeSettings& settings = {}) { return add_at(Ipv4{++last_ip_}, settings); }
  Node& add_at(Ipv4 ip, const NodeSettings& settings = {}) {
    return nodes_.emplace_back(network, ip, settings);
  }
  // A node that is killed says nothing more; one that exits says goodbye.
  void kill(Node& node);
  void exit(Node& node);

  // Whether `done()` came to hold within `limit` of virtual time.
  bool run_until(const std::function<bool()>& done, Duration limit = 60s);
  void run_for(Duration length) {
    run_until([] { return false; }, length);
  }
  bool finish(const Node::Job& job) {
    return run_until([&] { return job.status.has_value(); });
  }
  bool finish_all();

  Network network;

 private:
  std::uint32_t last_ip_ = 0x0a000000;
  std::list<Node> nodes_;
};

// Calls `trial` with each seed: a few, or as many as SLUICE_SEEDS says. A failure names its seed.
void for_each_seed(std::uint64_t usual, const std::function<void(std::uint64_t)>& trial);

}  // namespace sluice::test
