// What clients of a real daemon can count on, and what happens when one of them, or the daemon, fails.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <list>
#include <random>
#include <thread>

#include "client/daemon/link.hpp"
#include "core/error.hpp"
#include "sluice/endpoint.hpp"
#include "tests/daemon/probe.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

namespace command = ipc::command;
namespace segment = ipc::client_segment;

constexpr std::size_t mebibyte = 1 << 20;

Memory memory_of(Probe& probe, std::size_t size, bool allocated) {
  if (allocated) return probe->allocate(size);
  const auto bytes = std::make_shared<std::vector<std::byte>>(size);
  return {std::shared_ptr<std::byte>(bytes, bytes->data()), size};
}

MutableBytes view(const Memory& memory) { return {memory.data(), memory.size()}; }

std::string proc_path(const Daemon& daemon, std::string_view name) {
  return fmt::format("/proc/{}/{}", daemon.process().pid(), name);
}

// Less pipes: no client has one, and a rail opens its own at the first bulk.
std::ptrdiff_t count_descriptors(const Daemon& daemon) {
  return std::count_if(std::filesystem::directory_iterator(proc_path(daemon, "fd")), {},
                       [](const auto& entry) {
                         std::error_code closed_since;
                         return !entry.is_fifo(closed_since);
                       });
}

long anonymous_kib(const Daemon& daemon) {
  const std::string status = read_file(proc_path(daemon, "status"));
  return std::stol(status.substr(status.find(':', status.find("RssAnon")) + 1));
}

void expect_nothing_held(const Daemon& daemon) {
  for (const char* metric : {"sluice_clients", "sluice_channels", "sluice_blocks_in_use",
                             "sluice_shared_bytes", "sluice_fragments_in_use"}) {
    EXPECT_TRUE(settles_at(daemon, metric, 0)) << metric;
  }
  EXPECT_TRUE(eventually(
      [&] { return read_file(proc_path(daemon, "maps")).find("memfd:sluice") == std::string::npos; }));
}

// A sender and a receiver, on one daemon or on two.
class Pair : public testing::TestWithParam<int> {
 protected:
  Pair() { std::tie(out, in) = connect(sender, receiver); }

  bool until(const std::function<bool()>& done) { return drive({&sender, &receiver}, done); }

  // As the rendezvous does it: as many sinks as the route will give, each filled by one push.
  bool move(Bytes from, MutableBytes to) {
    const std::uint64_t first = next_cookie;
    std::size_t offset = 0;
    return until([&] {
      while (offset < to.size()) {
        const Sink sink = receiver->open_sink(in, to.subspan(offset), Cookie{next_cookie});
        if (sink.size == 0) return false;
        wait_for_sinks();
        sender->push(out, sink.id, 0, from.subspan(offset, sink.size), Cookie{next_cookie++});
        offset += sink.size;
      }
      for (std::uint64_t cookie = first; cookie < next_cookie; ++cookie) {
        if (!sender.transfers_done.contains(Cookie{cookie}) ||
            !receiver.transfers_done.contains(Cookie{cookie}))
          return false;
      }
      return true;
    });
  }

  // A sink's id must travel behind the command that opens it, as it does in a record.
  void wait_for_sinks() {
    ASSERT_TRUE(receiver.send(in, 1));
    ASSERT_TRUE(until([&] { return sender.received == receiver.channels[in].sent; }));
  }

  Daemon near;
  std::unique_ptr<Daemon> second = GetParam() == 2 ? std::make_unique<Daemon>() : nullptr;
  const Daemon& far = second ? *second : near;
  Probe sender{near};
  Probe receiver{far};
  ChannelId out{};
  ChannelId in{};
  std::uint64_t next_cookie = 1;
};

INSTANTIATE_TEST_SUITE_P(Daemons, Pair, testing::Values(1, 2), testing::PrintToStringParamName());

TEST_P(Pair, RecordsOfEverySizeArriveInOrderBothWays) {
  std::mt19937 random(1);
  constexpr std::uint64_t total = 8 * mebibyte;
  const auto send_some = [&](Probe& probe, ChannelId channel) {
    while (probe.channels[channel].sent < total) {
      const std::size_t largest = random() % 4 == 0 ? max_record_size : 64;
      if (!probe.send(channel, 1 + random() % largest)) return false;
    }
    return true;
  };
  ASSERT_TRUE(until([&] {
    const bool forth = send_some(sender, out);
    return send_some(receiver, in) && forth && receiver.received == sender.channels[out].sent &&
           sender.received == receiver.channels[in].sent;
  }));
  EXPECT_EQ(sender->carrier(out), GetParam() == 2 ? "udp" : "loopback");
  if (GetParam() == 2) {
    EXPECT_GT(near.metric("sluice_tx_bytes_total"), total);
    EXPECT_GT(far.metric("sluice_rx_bytes_total"), total);
  }
}

TEST_P(Pair, BulkArrivesWholeBetweenAnyKindsOfMemory) {
  for (const int kinds : {0, 1, 2, 3}) {
    for (const std::size_t size :
         {std::size_t{1}, segment::piece_size, segment::piece_size + 1, 5 * mebibyte + 3}) {
      SCOPED_TRACE(fmt::format("{} bytes, kinds {}", size, kinds));
      const Memory from = memory_of(sender, size, kinds % 2 != 0);
      const Memory to = memory_of(receiver, size + 1, kinds / 2 != 0);
      fill_pattern(view(from), size);
      ASSERT_TRUE(move(view(from), view(to).first(size)));
      EXPECT_TRUE(has_pattern(view(to).first(size), size));
      EXPECT_EQ(view(to).back(), std::byte{});
    }
  }
  ASSERT_TRUE(eventually([&] {
    sender->tend();
    receiver->tend();
    return near.metric("sluice_shared_bytes") + far.metric("sluice_shared_bytes") == 0;
  }));
}

TEST_P(Pair, AllocatedMemoryMovesWhileNeitherClientPolls) {
  const Memory from = sender->allocate(8 * mebibyte);
  const Memory to = receiver->allocate(from.size());
  fill_pattern(view(from));
  const Sink sink = receiver->open_sink(in, view(to), {});
  ASSERT_EQ(sink.size, to.size());
  wait_for_sinks();
  sender->push(out, sink.id, 0, view(from), {});
  EXPECT_TRUE(eventually([&] { return has_pattern(view(to)); }));
}

TEST_P(Pair, ClosedSinkIsNeverWrittenAgain) {
  const Memory from = sender->allocate(16 * mebibyte);
  fill_pattern(view(from));
  for (const bool allocated : {false, true}) {
    const Memory to = memory_of(receiver, from.size(), allocated);
    const Cookie cookie{next_cookie++};
    const Sink sink = receiver->open_sink(in, view(to), cookie);
    wait_for_sinks();
    sender->push(out, sink.id, 0, view(from).first(sink.size), cookie);
    receiver->close_sink(sink.id);
    fill_pattern(view(to), 1);
    ASSERT_TRUE(until([&] { return sender.transfers_done.contains(cookie); }));
    wait_for_sinks();
    EXPECT_TRUE(has_pattern(view(to), 1));
    EXPECT_FALSE(receiver.transfers_done.contains(cookie));
  }
}

TEST_P(Pair, ClosingDeliversWhatWasSentAndThenTheCause) {
  ASSERT_TRUE(drive({&sender}, [&] { return sender.send_up_to(out, 400'000); }));
  sender->close(out, Errc::peer_closed);
  ASSERT_TRUE(until([&] { return receiver.ended == 1 && sender->drained(); }));
  EXPECT_EQ(receiver.received, 400'000);
  EXPECT_EQ(receiver.channels[in].end, Errc::peer_closed);
  EXPECT_EQ(sender->drain_error(), Errc::ok);
}

TEST_P(Pair, NameBelongsToItsPublisherUntilThatGoes) {
  const auto answer = [&](Probe& probe, Cookie question) {
    EXPECT_TRUE(drive({&probe}, [&] { return probe.answers.contains(question); }));
    return probe.answers[question];
  };
  {
    Probe owner(far);
    owner->publish("echo", "token", Cookie{1});
    ASSERT_EQ(answer(owner, Cookie{1}).error, Errc::ok);
    receiver->publish("echo", "", Cookie{2});
    EXPECT_EQ(answer(receiver, Cookie{2}).error, Errc::name_in_use);
    sender->lookup(owner->locator().net(), "echo", "guess", patience, Cookie{3});
    EXPECT_EQ(answer(sender, Cookie{3}).error, Errc::wrong_token);
    sender->lookup(owner->locator().net(), "echo", "token", patience, Cookie{4});
    EXPECT_EQ(answer(sender, Cookie{4}).locator.endpoint, owner->locator().endpoint);
  }
  receiver->publish("echo", "", Cookie{5});
  EXPECT_EQ(answer(receiver, Cookie{5}).error, Errc::ok);
}

TEST_P(Pair, ClientThatReadsNothingHoldsUpOnlyItsOwnChannel) {
  Probe stopped(far);
  const ChannelId stuck = connect(sender, stopped).first;
  constexpr std::uint64_t total = 8 * mebibyte;
  ASSERT_TRUE(until([&] {
    sender.send_up_to(stuck, total);
    return sender.send_up_to(out, total) && receiver.received == total;
  }));
  EXPECT_LT(sender.channels[stuck].sent, 2 * mebibyte);
  EXPECT_TRUE(drive({&sender, &stopped},
                    [&] { return sender.send_up_to(stuck, total) && stopped.received == total; }));
}

TEST_P(Pair, RecordsArriveExactlyOnceThoughTheirSenderStopsPolling) {
  const auto all_arrive = [&] {
    return drive({&receiver}, [&] { return receiver.received == sender.channels[out].sent; });
  };
  for (int round = 0; round < 12; ++round) {
    for (int count = 0; count <= round % 5; ++count) ASSERT_TRUE(sender.send(out, 1 + round * 100));
    ASSERT_TRUE(all_arrive()) << "round " << round;
    // The next round finds the daemon asleep.
    if (round % 3 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  sender->poll();
  ASSERT_TRUE(sender.send(out, 1));
  EXPECT_TRUE(all_arrive());
}

TEST_P(Pair, RecordsCommittedJustBeforeAKillArrive) {
  const Locator target = receiver->locator();
  const Process child = Process::fork([&] {
    Probe doomed(near);
    const ChannelId channel = doomed->open(target);
    for (int count = 0; count < 10; ++count) doomed.send(channel, 8);
    raise(SIGKILL);
  });
  ASSERT_TRUE(until([&] { return receiver.ended == 1; }));
  EXPECT_EQ(receiver.channels[receiver.callers.back()].received, 80);
  EXPECT_EQ(receiver.channels[receiver.callers.back()].end, Errc::peer_died);
}

[[noreturn]] void keep_busy(const Daemon& daemon, const Locator& target) {
  Probe client(daemon);
  const ChannelId channel = client->open(target);
  for (std::uint64_t round = 0;; ++round) {
    const Memory memory = memory_of(client, mebibyte, round % 2 == 0);
    const Sink sink = client->open_sink(channel, view(memory), {});
    const PushId push = client->push(channel, SinkId{}, 0, view(memory), Cookie{round});
    client->publish("busy", "", {});
    client.send_up_to(channel, client.channels[channel].sent + 100'000);
    client->poll();
    client->close_sink(sink.id);
    client->cancel_push(push);
  }
}

TEST(Failure, ClientKilledAtAnyPointLeavesNothingBehind) {
  const Daemon near;
  const Daemon far;
  const auto descriptors = count_descriptors(near);
  std::mt19937 random(2);
  {
    Probe receiver(far);
    const Locator target = receiver->locator();
    for (int round = 0; round < 40; ++round) {
      const Process child = Process::fork([&] { keep_busy(near, target); });
      const Instant end = Clock::now() + std::chrono::microseconds(random() % (100U << round % 10));
      while (Clock::now() < end) receiver->poll();
      ASSERT_EQ(child.stop(SIGKILL).signal, SIGKILL) << child.err();
    }
    ASSERT_TRUE(eventually([&] {
      while (receiver->poll() != 0) {
      }
      return near.metric("sluice_channels") == 0 && receiver.ended == receiver.callers.size();
    }));
    for (const ChannelId caller : receiver.callers) EXPECT_EQ(receiver.channels[caller].end, Errc::peer_died);
  }
  expect_nothing_held(near);
  expect_nothing_held(far);
  EXPECT_TRUE(eventually([&] { return count_descriptors(near) <= descriptors; }));
  EXPECT_EQ(near.metric("sluice_evictions_total"), 0);
}

TEST(Failure, StoppedClientOutlastsTheTimeoutAndThenGetsEverything) {
  const Daemon near({"--timeout", "1"});
  const Daemon far({"--timeout", "1"});
  constexpr std::uint64_t total = 4 * mebibyte;
  Probe sender(near);
  const Locator target = sender->locator();
  const Process child = Process::fork([&] {
    Probe debugged(far);
    debugged.send(debugged->open(target), 1);
    raise(SIGSTOP);
    ASSERT_TRUE(drive({&debugged}, [&] { return debugged.received == total; }));
  });
  ASSERT_TRUE(drive({&sender}, [&] { return sender.received == 1; }));
  for (const Instant end = Clock::now() + std::chrono::milliseconds(1500); Clock::now() < end;) {
    sender->poll();
    ASSERT_FALSE(sender.send_up_to(sender.callers[0], total));
    expect_service(far);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  child.signal(SIGCONT);
  ASSERT_TRUE(
      drive({&sender}, [&] { return sender.send_up_to(sender.callers[0], total) && sender.ended == 1; }));
  EXPECT_TRUE(child.wait().ok()) << child.wait();
}

TEST(Failure, DaemonsEndFailsEverythingWithACause) {
  for (const int signal : {SIGKILL, SIGTERM}) {
    const Daemon near;
    const Daemon far({"--timeout", "1"});
    Probe orphan(near);
    Probe peer(far);
    const auto [out, in] = connect(orphan, peer);
    const Memory memory = orphan->allocate(mebibyte);
    const Sink sink = orphan->open_sink(out, view(memory), {});
    orphan->lookup(peer->locator().net(), "nobody", "", patience, Cookie{1});

    near.process().signal(signal);
    ASSERT_TRUE(drive({&orphan, &peer},
                      [&] { return orphan.ended == 1 && !orphan.answers.empty() && peer.ended == 1; }));
    EXPECT_EQ(orphan.channels[out].end, Errc::daemon_lost);
    EXPECT_EQ(orphan.answers[Cookie{1}].error, Errc::daemon_lost);
    EXPECT_EQ(peer.channels[in].end, signal == SIGTERM ? Errc::peer_died : Errc::peer_unreachable);

    orphan->close_sink(sink.id);
    const ChannelId late = orphan->open(peer->locator());
    EXPECT_TRUE(drive({&orphan}, [&] { return orphan.channels[late].end == Errc::daemon_lost; }));
  }
}

TEST(Failure, DaemonsDeathEndsAnEndpointsWaitsAndLaterCalls) {
  const Daemon daemon;
  const Options attached{.socket = daemon.socket(), .same_host = false};
  Endpoint endpoint(attached);
  Endpoint other(attached);
  const Peer peer = endpoint.connect(other.address());
  const Memory large = endpoint.allocate(mebibyte);
  Request unmatched = endpoint.send(peer, Tag{1}, view(large));
  Request from_anyone = endpoint.receive(any_peer, Tag{2}, {});
  ASSERT_FALSE(unmatched.wait_until(after(std::chrono::milliseconds(20))));

  const std::jthread killer([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // so that the wait is asleep
    daemon.process().signal(SIGKILL);
  });
  EXPECT_EQ(from_anyone.wait().error, Errc::daemon_lost);
  EXPECT_EQ(unmatched.wait().error, Errc::daemon_lost);
  EXPECT_EQ(endpoint.send(peer, Tag{1}, {}).wait().error, Errc::daemon_lost);
  EXPECT_THROW(endpoint.publish("late"), Error);
}

TEST(Failure, RecordsThatCannotBeDeliveredAreReportedAtClose) {
  const Daemon near({"--timeout", "1"});
  const Daemon far;
  Probe sender(near);
  Probe receiver(far);
  const ChannelId out = connect(sender, receiver).first;
  far.process().stop(SIGKILL);
  ASSERT_TRUE(sender.send(out, 100));
  sender->close(out, Errc::peer_closed);
  ASSERT_TRUE(drive({&sender}, [&] { return sender->drained(); }));
  EXPECT_EQ(sender->drain_error(), Errc::peer_unreachable);
}

// Two honest clients, which must not notice what a faulty one does.
class Faulty : public testing::Test {
 protected:
  static constexpr ipc::ChannelName channel{1};

  // Whether the daemon lets go of a client that does this.
  bool detaches(const std::function<void(client::DaemonLink&)>& misbehave) {
    client::DaemonLink link(daemon.socket());
    link.post(command::Open{channel, link.locator()});
    link.fence();
    misbehave(link);
    link.fence();
    const std::uint64_t total = receiver.received + 50'000;
    EXPECT_TRUE(drive({&sender, &receiver},
                      [&] { return sender.send_up_to(out, total) && receiver.received == total; }));
    return link.lost();
  }

  template <class... Commands>
  bool detaches_for(const Commands&... commands) {
    return detaches([&](client::DaemonLink& link) { (link.post(commands), ...); });
  }

  void TearDown() override { EXPECT_TRUE(daemon.process().stop().ok()) << daemon.process().wait(); }

  Daemon daemon;
  Probe sender{daemon};
  Probe receiver{daemon};
  ChannelId out = connect(sender, receiver).first;
};

TEST_F(Faulty, CommandThatReachesPastWhatTheClientOwnsDetachesIt) {
  constexpr std::uint64_t staged = segment::size - segment::staging;
  const auto sink = [](ipc::ChannelName on, std::uint64_t region, std::uint64_t offset, std::uint64_t size) {
    return command::Transfer{.name = ipc::TransferName{7},
                             .channel = on,
                             .region = ipc::RegionId{region},
                             .offset = offset,
                             .size = size};
  };
  EXPECT_FALSE(detaches_for(sink(channel, 0, staged - 1, 1)));
  EXPECT_TRUE(detaches_for(sink(channel, 0, staged - 1, 2)));
  EXPECT_TRUE(detaches_for(sink(channel, 0, ~std::uint64_t{0}, 2)));
  EXPECT_TRUE(detaches_for(sink(channel, 0, 2, ~std::uint64_t{0})));
  EXPECT_TRUE(detaches_for(sink(channel, 1, 0, 1)));
  EXPECT_TRUE(detaches_for(sink(ipc::ChannelName{raw(out)}, 0, 0, 1)));
  EXPECT_TRUE(detaches_for(sink(channel, 0, 0, 1), sink(channel, 0, 0, 1)));
  EXPECT_TRUE(detaches_for(command::Close{ipc::ChannelName{raw(out)}}));
  EXPECT_TRUE(detaches_for(command::Close{channel}, command::Close{channel}));
  EXPECT_TRUE(detaches_for(command::Open{channel}));
  EXPECT_TRUE(detaches_for(command::Unshare{}));
  EXPECT_TRUE(settles_at(daemon, "sluice_evictions_total", 10));
  EXPECT_TRUE(daemon.process().wait_for_output("which named bytes outside its memory"));
}

TEST_F(Faulty, ClientThatIgnoresItsAllowanceIsDetached) {
  EXPECT_TRUE(detaches([](client::DaemonLink& link) {
    for (std::size_t sent = 0; sent < 8 * mebibyte && !link.lost(); sent += max_record_size) {
      if (link.begin_batch(ChannelId{1}, channel, max_record_size) != nullptr) link.commit(max_record_size);
      link.fence();
    }
  }));
}

TEST_F(Faulty, ScribbledRingsDetachOnlyTheirClient) {
  std::mt19937_64 random(3);
  for (int round = 0; round < 20; ++round) {
    client::DaemonLink link(daemon.socket());
    link.post(command::Open{channel, link.locator()});
    // Everything in the first rounds, and then only the events, which the daemon never reads.
    const std::size_t first = round < 15 ? 0 : segment::events + ipc::ring_format::control_size;
    std::byte* const start = link.staging() - segment::staging;
    EXPECT_TRUE(eventually([&] {
      for (std::size_t at = first; at < segment::staging; at += 8) store(start + at, random());
      const bool readable = static_cast<bool>(link.next_event());
      link.tend();
      return !readable && link.lost();
    }));
  }
  EXPECT_FALSE(detaches_for());
  EXPECT_TRUE(settles_at(daemon, "sluice_clients", 2));
}

// Small numbers, so that names collide and most commands get past the first check.
TEST_F(Faulty, RandomCommandsHarmNobody) {
  std::mt19937_64 random(4);
  const auto small = [&] { return random() % 4; };
  const auto any_channel = [&] {
    return small() == 0 ? ipc::accepted_name(static_cast<std::uint32_t>(small()))
                        : ipc::ChannelName{small() / 3 + 1};
  };
  for (int round = 0; round < 200; ++round) {
    detaches([&](client::DaemonLink& link) {
      for (int count = 0; count < 50 && !link.lost(); ++count) {
        const ipc::TransferName name{random() % 32};
        const ipc::Text text{.size = static_cast<std::uint8_t>(random())};
        const std::uint64_t choice = random() % 16;
        if (choice < 8) {
          link.post(command::Transfer{name,
                                      command::Transfer::Direction{random() % 2},
                                      any_channel(),
                                      {},
                                      small(),
                                      1 + random() % mebibyte,
                                      SinkId{random() % 32},
                                      small()});
        } else if (choice < 12) {
          link.post(command::Stop{name});
        } else if (choice == 12) {
          link.post(command::Publish{{}, text, text});
        } else if (choice == 13) {
          link.post(command::Lookup{{}, link.locator().net(), Duration(random()), text, text});
        } else if (choice == 14) {
          link.post(command::Open{any_channel(), link.locator()});
        } else {
          link.post(command::Close{any_channel(), static_cast<Errc>(random())});
        }
        if (small() == 0) link.fence();
      }
    });
  }
  EXPECT_TRUE(settles_at(daemon, "sluice_clients", 2));
  EXPECT_TRUE(settles_at(daemon, "sluice_channels", 2));
}

TEST(Crowd, TwoUsersTalk) {
  if (geteuid() != 0) SLUICE_SKIP("becoming another user needs root");
  const Daemon daemon;
  ASSERT_EQ(chmod(std::filesystem::path(daemon.socket()).parent_path().c_str(), 0755), 0);
  Probe receiver(daemon);
  const Locator target = receiver->locator();
  const Process other = Process::fork([&] {
    ASSERT_EQ(setuid(65534), 0);
    Probe sender(daemon);
    const ChannelId out = sender->open(target);
    ASSERT_TRUE(drive({&sender}, [&] { return sender.send_up_to(out, mebibyte); }));
    EXPECT_NE(client::query_status(daemon.socket()).find(R"("uid":65534)"), std::string::npos);
  });
  EXPECT_TRUE(drive({&receiver}, [&] { return receiver.ended == 1; }));
  EXPECT_EQ(receiver.received, mebibyte);
  EXPECT_TRUE(other.wait().ok()) << other.wait();
}

TEST(Crowd, ShortLivedClientsLeaveMemoryFlat) {
  const Launch no_quarantine{
      .environment{{"ASAN_OPTIONS", "quarantine_size_mb=0:thread_local_quarantine_size_kb=0"}}};
  const Daemon daemon({}, no_quarantine);
  Probe server(daemon);
  const auto visits = [&](std::size_t count) {
    while (count-- > 0) {
      {
        Probe visitor(daemon);
        connect(visitor, server);
        visitor->publish("visitor", "", {});
      }
      ASSERT_TRUE(drive({&server}, [&] { return server.ended == server.callers.size(); }));
    }
  };
  visits(200);
  const long before = anonymous_kib(daemon);
  visits(2000);
  EXPECT_LT(anonymous_kib(daemon) - before, 128);
}

TEST(Crowd, SixtyFourRanksStartAnAllToAllAtOnce) {
  constexpr std::size_t ranks = 64;
  constexpr std::uint64_t each = 20'000;
  struct Launcher {
    std::array<Locator, ranks> locators;
    std::atomic<std::size_t> arrived;
  };
  auto* const launcher = static_cast<Launcher*>(
      mmap(nullptr, sizeof(Launcher), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const auto barrier = [&](std::size_t round) {
    ++launcher->arrived;
    return eventually([&] { return launcher->arrived >= round * ranks; });
  };
  const std::array<Daemon, 2> daemons{Daemon(), Daemon()};
  std::list<Process> children;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    children.push_back(Process::fork([&] {
      Probe probe(daemons[rank % 2]);
      launcher->locators[rank] = probe->locator();
      ASSERT_TRUE(barrier(1));
      std::vector<ChannelId> peers;
      peers.reserve(ranks);
      for (const Locator& peer : launcher->locators) peers.push_back(probe->open(peer));
      ASSERT_TRUE(drive({&probe}, [&] {
        std::erase_if(peers, [&](ChannelId peer) { return probe.send_up_to(peer, each); });
        return peers.empty() && probe.received == ranks * each;
      }));
      probe->poll();
      ASSERT_TRUE(barrier(2));
    }));
  }
  for (const Process& child : children) EXPECT_TRUE(child.wait().ok()) << child.wait();
  for (const Daemon& daemon : daemons) expect_nothing_held(daemon);
  munmap(launcher, sizeof(Launcher));
}

TEST(Crowd, ThreeHundredClientsFitInAThousandDescriptorsAndTheRestAreToldWhy) {
  const Process limited = Process::fork([] {
    const rlimit limit{1024, 1024};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    const Daemon daemon;
    std::list<Probe> clients;
    try {
      while (true) clients.emplace_back(daemon);
    } catch (const Error& refusal) {
      EXPECT_NE(std::string_view(refusal.what()).find("raise its `ulimit -n`"), std::string::npos)
          << refusal.what();
    }
    EXPECT_GE(clients.size(), 300);
    EXPECT_EQ(daemon.metric("sluice_clients"), clients.size());
    for (Probe& client : clients) connect(client, clients.front());
  });
  EXPECT_TRUE(limited.wait().ok()) << limited.wait();
}

}  // namespace
}  // namespace sluice::test
