// Simulated nodes: each a real endpoint's exchange on a real embedded engine, all in one thread.
#pragma once

#include <deque>
#include <optional>

#include "dataplane/engine.hpp"
#include "matching/exchange.hpp"
#include "node/embedded/embedded_route.hpp"
#include "tests/simulator/machine.hpp"
#include "tests/support/pattern.hpp"

namespace sluice::test {

struct NodeSettings {
  std::vector<RailSettings> rails{RailSettings{}};
  dataplane::EngineConfig engine;
  matching::Config matching{.unexpected_bytes = 16 << 20, .unexpected_messages = 1 << 20};
  std::string key_file{};  // followed as it changes, in place of `engine.keys`
};

class Node final : public Machine {
 public:
  // An operation. It and its buffer last as long as the node.
  struct Job {
    Payload bytes;
    Ticket ticket{};
    std::optional<Status> status;
    int completions = 0;

    [[nodiscard]] Errc error() const { return status ? status->error : Errc::would_block; }
  };

  Node(Network& network, Ipv4 ip, const NodeSettings& settings);

  [[nodiscard]] Ipv4 ip() const { return route_->locator().ip; }
  [[nodiscard]] const Locator& locator() const { return route_->locator(); }
  Peer connect(const Node& other) { return exchange.connect(other.locator()); }

  Job& send(Peer peer, Tag tag, Payload bytes, const SendOptions& options = {});
  Job& receive(Peer source, Filter filter, std::size_t room, Deadline deadline = never);

  // For operations that are started on `exchange` itself, many times over: `then` hears of each that has this
  // context, and may start the next.
  Context on_completion(std::function<void(const Status&)> then);

  [[nodiscard]] const dataplane::Engine& engine() const { return *engine_; }
  [[nodiscard]] std::size_t pending() const { return pending_; }
  [[nodiscard]] bool drained() const { return exchange.settled() && route_->drained(); }
  [[nodiscard]] Statistics statistics() const;

  Instant step() override;

  matching::Exchange exchange;
  std::vector<Status> departures;
  bool computing = false;  // the application makes no calls, and its assist thread carries on

 private:
  Context add_job(Payload bytes);
  std::size_t take_completions();

  std::deque<Job> jobs_;
  std::deque<std::function<void(const Status&)>> callbacks_;
  const dataplane::Engine* engine_ = nullptr;
  std::size_t pending_ = 0;
  std::vector<int> descriptors_;
  std::unique_ptr<HomeRoute> route_;
};

class Cluster {
 public:
  explicit Cluster(std::uint64_t seed) : network(seed) {}

  Node& add(const NodeSettings& settings = {}) { return add_machine<Node>(settings); }
  Node& add_at(Ipv4 ip, const NodeSettings& settings = {}) { return add_machine_at<Node>(ip, settings); }
  template <class Kind, class Settings>
  Kind& add_machine(const Settings& settings) {
    return add_machine_at<Kind>(Ipv4{++last_ip_}, settings);
  }
  template <class Kind, class Settings>
  Kind& add_machine_at(Ipv4 ip, const Settings& settings) {
    network.owner = static_cast<std::uint32_t>(machines_.size());
    machines_.push_back({std::make_unique<Kind>(network, ip, settings)});
    return static_cast<Kind&>(*machines_.back().machine);
  }
  // A machine that is killed says nothing more; one that exits says goodbye.
  void kill(Machine& machine);
  void exit(Machine& machine);

  // Whether `done()` came to hold within `limit` of virtual time. It may start operations.
  bool run_until(const std::function<bool()>& done, Duration limit = 60s) { return run(done, limit, true); }
  // The same, and far cheaper with many machines, for a `done` that only looks.
  bool wait_until(const std::function<bool()>& done, Duration limit = 60s) { return run(done, limit, false); }
  void run_for(Duration length) {
    wait_until([] { return false; }, length);
  }
  bool finish(const Node::Job& job) {
    return wait_until([&] { return job.status.has_value(); });
  }
  bool finish_all(Duration limit = 60s);

  Network network;

 private:
  struct Member {
    std::unique_ptr<Machine> machine;  // null once it has gone
    Instant busy_until{};
  };

  bool run(const std::function<bool()>& done, Duration limit, bool step_all);
  void step(std::uint32_t index);

  std::uint32_t last_ip_ = 0x0a000000;
  std::vector<Member> machines_;
};

// Calls `trial` with each seed: the usual few, or what SLUICE_SEEDS says, as COUNT or FIRST-LAST. A failure
// names its seed.
void for_each_seed(std::uint64_t usual, const std::function<void(std::uint64_t)>& trial);

}  // namespace sluice::test
