// A client that breaks the rules harms only itself.
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/wait.h>

#include <random>

#include "client/daemon/link.hpp"
#include "rma/record.hpp"
#include "tests/daemon/probe.hpp"

namespace sluice::test {
namespace {

namespace command = ipc::command;
namespace segment = ipc::client_segment;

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

// A socket whose last close waits for an hour, since `listener` never takes what it has queued.
Fd lingering_socket(const Fd& listener) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  Fd fd(socket(AF_INET, SOCK_STREAM, 0));
  const int little = 1;
  const linger long_time{1, 3600};
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDBUF, &little, sizeof little);
  setsockopt(fd.get(), SOL_SOCKET, SO_LINGER, &long_time, sizeof long_time);
  EXPECT_EQ(::connect(fd.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  const std::array<char, 4096> filler{};
  while (send(fd.get(), filler.data(), filler.size(), MSG_DONTWAIT) > 0) {
  }
  return fd;
}

TEST_F(Faulty, DescriptorWhoseCloseBlocksHoldsUpNobodyWhereverItIsSent) {
  const Fd listener(socket(AF_INET, SOCK_STREAM, 0));
  const int little = 1;
  setsockopt(listener.get(), SOL_SOCKET, SO_RCVBUF, &little, sizeof little);
  const sockaddr_in loopback{.sin_family = AF_INET, .sin_addr{htonl(INADDR_LOOPBACK)}};
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback), 0);
  ASSERT_EQ(listen(listener.get(), 128), 0);
  const auto call = [&] { return ipc::UnixSocket::connect(ipc::SocketName::path(daemon.socket())); };
  const auto pass = [&](const ipc::UnixSocket& to, Bytes message) {
    EXPECT_EQ(to.send(message, std::array{lingering_socket(listener).get()}), ipc::Io::done);
  };
  const auto pause = [&] {
    daemon.process().signal(SIGSTOP);
    siginfo_t stopped{};
    waitid(P_PID, daemon.process().pid(), &stopped, WSTOPPED | WNOWAIT);
  };
  const ipc::Request attach{.kind = ipc::Request::Kind::attach};
  const Bytes request = std::as_bytes(std::span(&attach, 1));
  const auto descriptors = count_descriptors(daemon);
  {
    client::DaemonCall attached(daemon.socket());
    const ipc::Segment memory = ipc::Segment::create("test", segment::size);
    const ipc::UnixSocket doorbell(attached.ask(attach, std::array{memory.descriptor()}).descriptor);
    const std::array callers{call(), call(), call()};

    pause();  // so that the daemon's copies are the last
    pass(doorbell, request.first(1));
    pass(callers[0], request);
    pass(callers[1], request.first(1));
    ASSERT_EQ(callers[2].send(request.first(1)), ipc::Io::done);
    pass(callers[2], request);
    // More than one user may have waiting, so the last are put on hold.
    const ipc::UnixSocket insistent = call();
    constexpr int requests = 100;
    for (int count = 0; count < requests; ++count) pass(insistent, request);
    daemon.process().signal(SIGCONT);
    std::array<std::byte, 1024> reply{};
    int replies = 0;
    EXPECT_TRUE(eventually([&] {
      while (insistent.receive(reply).result == ipc::Io::done) ++replies;
      return replies == requests;
    }));
    EXPECT_TRUE(eventually([&] { return !doorbell.clear_doorbell(); }));
    expect_service(daemon);
  }
  EXPECT_TRUE(eventually([&] { return count_descriptors(daemon) <= descriptors; }));

  pause();
  pass(call(), request);
  pass(call(), request);
  daemon.process().signal(SIGTERM);
  daemon.process().signal(SIGCONT);
  EXPECT_TRUE(daemon.process().wait().ok());
}

TEST_F(Faulty, ClosingAllItsChannelsEndsEachOfItsTransfersOnce) {
  constexpr std::uint64_t channels = 20'000;
  client::DaemonLink link(daemon.socket());
  for (std::uint64_t name = 1; name <= channels; ++name) {
    link.post(command::Open{ipc::ChannelName{name}, link.locator()});
    for (const std::uint64_t transfer : {name, channels + name})
      link.post(command::Transfer{
          .name = ipc::TransferName{transfer}, .channel = ipc::ChannelName{name}, .size = 1});
  }
  link.fence();
  for (std::uint64_t name = 1; name <= channels; ++name)
    link.post(command::Close{ipc::ChannelName{name}, Errc::peer_closed});
  link.fence();
  std::set<ipc::TransferName> done;
  EXPECT_TRUE(eventually([&] {
    while (const ipc::RingEntry event = link.next_event()) {
      if (event.kind == raw(ipc::event::Kind::done)) {
        EXPECT_TRUE(done.insert(load<ipc::event::Done>(event.bytes.data()).name).second);
      }
      link.finish_event(event);
    }
    return done.size() == 2 * channels;
  }));
}

TEST(Refusal, ChannelThatIsRefusedWhileTheDaemonServesAPutOnItEndsCleanly) {
  const Daemon daemon({"--user-buffers", "1MiB"});
  {
    client::DaemonLink link(daemon.socket());
    const auto send_put = [&](ipc::ChannelName name) {
      constexpr std::uint16_t size =
          sizeof(RecordHeader) + sizeof(rma::record::Request) + sizeof(rma::record::Bulk);
      std::byte* const room = store(link.begin_batch(ChannelId{1}, name, size),
                                    RecordHeader{raw(RecordKind::bulk_put), {}, size});
      store(store(room, rma::record::Request{.key = Key{1}}), rma::record::Bulk{.size = mebibyte});
      link.commit(size);
      link.fence();
    };
    link.post(command::Expose{Key{1}, {}, 0, mebibyte, 0, Rights::all});
    link.post(command::Open{ipc::ChannelName{1}, link.locator()});
    send_put(ipc::ChannelName{1});
    ASSERT_TRUE(eventually([&] { return daemon.metric("sluice_user_rx_bytes_total") > mebibyte; }));
    for (std::uint64_t name = 2; daemon.metric("sluice_user_refusals_total") == 0; link.fence()) {
      for (const std::uint64_t end = name + 256; name < end; ++name)
        link.post(command::Open{ipc::ChannelName{name}, link.locator()});
    }
    send_put(ipc::accepted_name(0));
    link.post(command::Close{ipc::accepted_name(0), Errc::limit_exceeded});
    link.fence();
    link.post(command::Withdraw{Key{1}});
    link.fence();
    EXPECT_FALSE(link.lost());
  }
  expect_nothing_held(daemon);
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

}  // namespace
}  // namespace sluice::test
