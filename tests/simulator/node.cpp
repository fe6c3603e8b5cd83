#include "tests/simulator/node.hpp"

#include <gtest/gtest.h>

#include "core/environment.hpp"

namespace sluice::test {

Payload pattern(std::size_t size, std::uint64_t seed) {
  Payload bytes(size + sizeof seed);
  for (std::size_t at = 0; at < size; at += sizeof seed) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    store(&bytes[at], seed ^ (seed >> 32U));
  }
  bytes.resize(size);
  return bytes;
}

Node::Node(Network& network, Ipv4 ip, NodeSettings settings) : exchange(settings.matching) {
  const auto draw = [&] { return network.below(~std::uint64_t{0}) + 1; };
  node::Surroundings world{.clock = Network::now, .engine = settings.engine, .id = EndpointId{draw()}};
  world.rails.push_back(network.make_rail({ip, default_port}, settings.frame_size));
  world.engine.incarnation = Incarnation{draw()};
  store(world.engine.seed.data(), draw());
  store(world.secret.data(), draw());
  route_ = node::make_embedded_route(std::move(world), exchange.inlet(matching::WayKind::engine));
  exchange.add_route(matching::WayKind::engine, *route_);
  exchange.tend(Network::now(), true);
}

Context Node::add_job(Payload bytes) {
  jobs_.push_back({std::move(bytes)});
  ++pending_;
  return Context{jobs_.size() - 1};
}

Node::Job& Node::send(Peer peer, Tag tag, Payload bytes, const SendOptions& options) {
  const Context context = add_job(std::move(bytes));
  Job& job = jobs_.back();
  job.ticket = exchange.send(matching::Report::completion, context, peer, tag, job.bytes, options);
  return job;
}

Node::Job& Node::receive(Peer source, Filter filter, std::size_t room, Deadline deadline) {
  const Context context = add_job(Payload(room));
  Job& job = jobs_.back();
  job.ticket = exchange.receive(matching::Report::completion, context, source, filter, job.bytes, deadline);
  return job;
}

Statistics Node::statistics() const {
  Statistics statistics;
  exchange.report(statistics);
  route_->report(statistics);
  return statistics;
}

Instant Node::step() {
  exchange.tend(Network::now(), true);
  std::size_t work = route_->tend();
  work += route_->poll();
  work += exchange.advance();
  for (Completion completion; exchange.completions().pop({&completion, 1}) != 0;) {
    if (completion.kind == Completion::Kind::departure) {
      departures.push_back(completion.status);
      continue;
    }
    Job& job = jobs_.at(raw(completion.context));
    job.status = completion.status;
    ++job.completions;
    --pending_;
  }
  descriptors_.clear();
  return work != 0 ? Network::now() : std::min(route_->prepare_sleep(descriptors_), exchange.next_deadline());
}

void Cluster::exit(Node& node) {
  nodes_.remove_if([&](const Node& other) { return &other == &node; });
}

void Cluster::kill(Node& node) {
  auto blocks = std::exchange(network.blocks, [](NetAddress, NetAddress, std::size_t) { return true; });
  exit(node);
  network.blocks = std::move(blocks);
}

// Nodes sleep exactly as long as they ask to, so one that forgets a timer stalls the run.
bool Cluster::run_until(const std::function<bool()>& done, Duration limit) {
  constexpr Duration pass = 500ns;
  const Instant end = Network::now() + limit;
  while (!done()) {
    if (Network::now() >= end) return false;
    Instant wake = end;
    for (Node& node : nodes_) {
      if (!node.paused) wake = std::min(wake, node.step());
    }
    if (done()) break;
    wake = std::min(wake, network.next_arrival());
    Network::advance(std::max(wake - Network::now(), pass));
  }
  return true;
}

bool Cluster::finish_all() {
  return run_until([&] {
    return std::all_of(nodes_.begin(), nodes_.end(), [](const Node& node) { return node.pending() == 0; });
  });
}

void for_each_seed(std::uint64_t usual, const std::function<void(std::uint64_t)>& trial) {
  const std::optional<std::string> asked = environment("SLUICE_SEEDS");
  const std::uint64_t count = asked ? std::stoull(*asked) : usual;
  for (std::uint64_t seed = 1; seed <= count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    trial(seed);
  }
}

}  // namespace sluice::test
