#include "tests/simulator/node.hpp"

#include <gtest/gtest.h>

#include "core/environment.hpp"

namespace sluice::test {
namespace {

constexpr std::uint64_t callback_flag = std::uint64_t{1} << 63U;

// What a machine takes over one step.
constexpr Duration pass = 500ns;

}  // namespace

Node::Node(Network& network, Ipv4 ip, const NodeSettings& settings) : exchange(settings.matching) {
  node::Surroundings world{.rails = make_rails(network, ip, settings.rails),
                           .clock = Network::now,
                           .engine = seeded(network, settings.engine),
                           .id = EndpointId{draw_id(network)},
                           .watcher = &engine_,
                           .key_watch = dataplane::KeyWatch(settings.key_file)};
  if (world.key_watch.keys()) world.engine.keys = world.key_watch.keys();
  store(world.secret.data(), draw_id(network));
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

Context Node::on_completion(std::function<void(const Status&)> then) {
  callbacks_.push_back(std::move(then));
  return Context{(callbacks_.size() - 1) | callback_flag};
}

std::size_t Node::take_completions() {
  std::size_t callbacks = 0;
  for (Completion completion; exchange.completions().pop({&completion, 1}) != 0;) {
    if (completion.kind == Completion::Kind::departure) {
      departures.push_back(completion.status);
    } else if ((raw(completion.context) & callback_flag) != 0) {
      callbacks_.at(raw(completion.context) ^ callback_flag)(completion.status);
      ++callbacks;
    } else {
      Job& job = jobs_.at(raw(completion.context));
      job.status = completion.status;
      ++job.completions;
      --pending_;
    }
  }
  return callbacks;
}

Instant Node::step() {
  exchange.tend(Network::now(), !computing);
  std::size_t work = route_->tend();
  work += route_->poll();
  work += exchange.advance();
  if (!computing) work += take_completions();
  descriptors_.clear();
  return work != 0 ? Network::now() : std::min(route_->prepare_sleep(descriptors_), exchange.next_deadline());
}

void Cluster::exit(Machine& machine) {
  for (Member& member : machines_) {
    if (member.machine.get() == &machine) return member.machine.reset();
  }
}

void Cluster::kill(Machine& machine) {
  auto blocks = std::exchange(network.blocks, [](NetAddress, NetAddress, std::size_t) { return true; });
  exit(machine);
  network.blocks = std::move(blocks);
}

void Cluster::step(std::uint32_t index) {
  Member& member = machines_[index];
  if (member.machine == nullptr || member.machine->paused) return;
  Instant next = Network::now();
  if (next >= member.busy_until) {
    member.busy_until = next + pass;
    next = member.machine->step();
  }
  network.wakeups.no_later_than(index, std::max(next, member.busy_until));
}

// Machines sleep exactly as long as they ask to, so one that forgets a timer stalls the run.
bool Cluster::run(const std::function<bool()>& done, Duration limit, bool step_all) {
  const Instant end = Network::now() + limit;
  for (bool first = true; !done(); first = false) {
    if (Network::now() >= end) return false;
    network.deliver_due();
    for (std::uint32_t index = 0; (first || step_all) && index < machines_.size(); ++index) {
      network.wakeups.no_later_than(index, Network::now());
    }
    while (network.wakeups.next() <= Network::now()) step(network.wakeups.pop());
    if (done()) break;
    const Instant next = std::min({end, network.wakeups.next(), network.next_event()});
    Network::advance(std::max(next - Network::now(), step_all ? pass : Duration::zero()));
  }
  return true;
}

bool Cluster::finish_all(Duration limit) {
  const auto finished = [](const Member& member) {
    const auto* node = dynamic_cast<const Node*>(member.machine.get());
    return node == nullptr || node->pending() == 0;
  };
  const Instant end = Network::now() + limit;
  while (!std::ranges::all_of(machines_, finished)) {
    const auto* busy =
        dynamic_cast<const Node*>(std::ranges::find_if_not(machines_, finished)->machine.get());
    if (!wait_until([&] { return busy->pending() == 0; }, end - Network::now())) return false;
  }
  return true;
}

void for_each_seed(std::uint64_t usual, const std::function<void(std::uint64_t)>& trial) {
  const std::string asked = environment("SLUICE_SEEDS").value_or(std::to_string(usual));
  const std::size_t dash = asked.find('-');
  const std::uint64_t first = dash == std::string::npos ? 1 : std::stoull(asked);
  const std::uint64_t last = std::stoull(asked.substr(dash + 1));
  for (std::uint64_t seed = first; seed <= last && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "repeat this with SLUICE_SEEDS=" << seed << '-' << seed);
    trial(seed);
  }
}

}  // namespace sluice::test
