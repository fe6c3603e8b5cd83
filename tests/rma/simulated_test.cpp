// One-sided operations through a network that loses, repeats, reorders and damages frames; and the parts that
// read what a peer sends.
#include <gtest/gtest.h>

#include "node/sieve.hpp"
#include "tests/rma/model.hpp"
#include "tests/simulator/node.hpp"

namespace sluice::test {
namespace {

using matching::Report;
using Kind = Completion::Kind;

constexpr Key key{7};

rma::Step step_of(const Model::Planned& planned) {
  if (planned.kind == Kind::put) return rma::put_step(planned.update.operand);
  return planned.kind == Kind::get ? rma::get_step(planned.update.result) : rma::update_step(planned.update);
}

Ticket begin(Node& node, const rma::Step& step, const Target& target, const AccessOptions& options = {}) {
  return node.exchange.access(Report::request, {}, step, target, options);
}

Status finish(Cluster& cluster, Node& node, Ticket ticket) {
  Status status{.error = Errc::would_block};
  bool collected = false;
  cluster.run_until([&] { return collected = collected || node.exchange.collect(ticket, status); });
  return status;
}

void expose(Node& node, Payload& memory) {
  ASSERT_TRUE(node.exchange.expose(key, {memory.data(), memory.size(), 0, Rights::all}, std::nullopt));
}

TEST(SimulatedAccess, RandomOperationsAgreeWithAPlainModelThroughLoss) {
  for_each_seed(12, [](std::uint64_t seed) {
    Cluster cluster(seed);
    cluster.network.faults = {
        .loss = 0.01 * double(seed % 11), .duplication = 0.05, .corruption = 0.01, .jitter = 30us};
    NodeSettings settings;
    settings.matching.first_generation = ~std::uint32_t{0} - 20;  // serials wrap
    Node& target = cluster.add(settings);
    const std::array origins{&cluster.add(settings), &cluster.add(settings)};
    Model model(seed, origins.size(), 60);
    Payload memory(model.region_size());
    expose(target, memory);

    std::array<std::vector<Ticket>, origins.size()> tickets;
    std::array<std::vector<Node::Job*>, origins.size()> notices;
    for (std::size_t index = 0; index < origins.size(); ++index) {
      const Peer from = target.connect(*origins[index]);
      // Both sides then open at once, and there are two channels.
      if (seed % 2 == 0) target.send(from, Tag{}, {});
      for (std::size_t count = model.notices(index).size(); count != 0; --count)
        notices[index].push_back(&target.receive(from, any_tag, 0));
      for (Model::Planned& planned : model.plan(index)) {
        planned.target.peer = origins[index]->connect(target);
        planned.target.key = key;
        tickets[index].push_back(begin(*origins[index], step_of(planned), planned.target, planned.options));
        if (cluster.network.chance(0.2)) cluster.run_for(20us);
      }
    }
    for (std::size_t index = 0; index < origins.size(); ++index) {
      Node& origin = *origins[index];
      ASSERT_EQ(finish(cluster, origin, origin.exchange.flush(Report::request, {}, any_peer, never)).error,
                Errc::ok);
      for (std::size_t count = 0; count < tickets[index].size(); ++count)
        ASSERT_EQ(finish(cluster, origin, tickets[index][count]).error, model.plan(index)[count].error)
            << count;
    }
    model.verify(memory.data());
    ASSERT_TRUE(cluster.finish_all());
    for (std::size_t index = 0; index < origins.size(); ++index) {
      std::vector<Tag> tags;
      for (const Node::Job* notice : notices[index]) tags.push_back(notice->status.value_or(Status{}).tag);
      EXPECT_EQ(tags, model.notices(index));
    }
  });
}

TEST(SimulatedAccess, NothingTouchesARegionOnceClosedOrABufferOnceTimedOut) {
  for_each_seed(24, [](std::uint64_t seed) {
    Cluster cluster(seed);
    cluster.network.faults = {.loss = 0.05, .duplication = 0.1, .jitter = 100us};
    Node& target = cluster.add();
    Node& origin = cluster.add();
    Payload memory(1 << 20, std::byte{1});
    Payload local(memory.size(), std::byte{2});
    expose(target, memory);
    const Target where{origin.connect(target), key};
    ASSERT_TRUE(finish(cluster, origin, begin(origin, rma::put_step({}), where)).ok());

    const bool closes = seed % 4 < 2;
    const Duration moment = 1us * static_cast<int>(cluster.network.below(300));
    const Ticket ticket = begin(origin, seed % 2 == 0 ? rma::put_step(local) : rma::get_step(local), where,
                                {.deadline = closes ? never : Network::now() + moment});
    if (closes) {
      cluster.run_for(moment);
      target.exchange.withdraw(key);
      std::ranges::fill(memory, std::byte{3});
    }
    const Errc error = finish(cluster, origin, ticket).error;
    EXPECT_TRUE(closes ? error == Errc::region_closed || error == Errc::wrong_key : error == Errc::timed_out)
        << describe(error);
    EXPECT_EQ(std::ranges::count(local, std::byte{3}), 0);
    std::ranges::fill(local, std::byte{4});
    EXPECT_TRUE(finish(cluster, origin, origin.exchange.flush(Report::request, {}, where.peer, never)).ok());
    cluster.run_for(5ms);
    EXPECT_EQ(std::ranges::count(local, std::byte{4}), local.size());
    EXPECT_EQ(std::ranges::count(memory, std::byte{closes ? std::uint8_t{3} : std::uint8_t{4}}),
              closes ? memory.size() : 0);
  });
}

TEST(SimulatedAccess, APutSucceedsThoughItsTargetClosesOnTheNotice) {
  for_each_seed(40, [](std::uint64_t seed) {
    Cluster cluster(seed);
    cluster.network.faults = {.loss = 0.2, .jitter = 50us};
    Node& target = cluster.add();
    Node& origin = cluster.add();
    Payload memory(8);
    expose(target, memory);
    const Peer from = target.connect(origin);
    target.send(from, Tag{}, {});
    const Ticket put =
        begin(origin, rma::put_step(bytes_of(seed)), {origin.connect(target), key}, {.notice = Notice{}});
    ASSERT_TRUE(cluster.finish(target.receive(from, any_tag, 0)));
    target.exchange.close();
    EXPECT_EQ(finish(cluster, origin, put).error, Errc::ok);
  });
}

TEST(SimulatedAccess, ForgedFramesReachNothingOutsideTheRegion) {
  for_each_seed(12, [](std::uint64_t seed) {
    Cluster cluster(seed);
    Node& target = cluster.add();
    Node& origin = cluster.add();
    Model model(seed, 1, 60);
    constexpr std::size_t margin = 1 << 16;
    Payload memory(model.region_size() + 2 * margin);
    ASSERT_TRUE(
        target.exchange.expose(key, {&memory[margin], model.region_size(), 0, Rights::all}, std::nullopt));
    const Peer peer = origin.connect(target);
    ASSERT_TRUE(finish(cluster, origin, begin(origin, rma::put_step({}), {peer, key})).ok());
    cluster.network.faults.forgery = 0.05;
    std::vector<Ticket> tickets;
    for (Model::Planned& planned : model.plan(0)) {
      planned.target.peer = peer;
      planned.target.key = key;
      planned.options.deadline = Network::now() + 20ms;
      tickets.push_back(begin(origin, step_of(planned), planned.target, planned.options));
    }
    for (const Ticket ticket : tickets) EXPECT_NE(finish(cluster, origin, ticket).error, Errc::would_block);
    for (const MutableBytes outside : {std::span(memory).first(margin), std::span(memory).last(margin)})
      EXPECT_EQ(std::ranges::count(outside, std::byte{}), margin);
  });
}

TEST(Sieve, TakesOutTheClaimedRequestsHoweverTheStreamIsCutOrHeldUp) {
  for_each_seed(60, [](std::uint64_t seed) {
    std::mt19937_64 random(seed);
    const auto claim = [](RecordHeader header, Bytes /*body*/) { return header.kind() == RecordKind::put; };
    Payload stream;
    std::array<Payload, 2> expected;  // passed, and served
    for (int count = 0; count < 100; ++count) {
      const RecordKind kind = std::array{RecordKind::again, RecordKind::put, RecordKind::get}[random() % 3];
      Payload record =
          pattern(sizeof(RecordHeader) + random() % (random() % 8 == 0 ? max_record_size - 3 : 9), random());
      store(record.data(), RecordHeader{raw(kind), {}, static_cast<std::uint16_t>(record.size())});
      for (Payload* to : {&stream, &expected[kind == RecordKind::put ? 1 : 0]})
        to->insert(to->end(), record.begin(), record.end());
    }

    node::Sieve sieve;
    std::array<Payload, 2> seen;
    const auto serve = [&](RecordHeader header, Bytes body) {
      seen[1].resize(seen[1].size() + header.size);
      copy_bytes(store(&seen[1][seen[1].size() - header.size], header), body.data(), body.size());
    };
    const auto pass = [&](Bytes run) {
      EXPECT_LE(run.size(), max_record_size);
      if (random() % 3 == 0) return false;
      seen[0].insert(seen[0].end(), run.begin(), run.end());
      return true;
    };
    for (Bytes rest = stream; !rest.empty();) {
      const std::size_t size =
          std::min<std::size_t>(rest.size(), 1 + random() % (random() % 16 == 0 ? 40'000 : 12));
      rest = rest.subspan(sieve.sift(rest.first(size), claim, serve, pass));
    }
    EXPECT_TRUE(seen == expected);
  });
}

}  // namespace
}  // namespace sluice::test
