// Sends and receives, over every route.
#include <poll.h>

#include <thread>

#include "tests/api/every_route.hpp"

namespace sluice::test {
namespace {

using Messages = Pair;
SLUICE_ON_EVERY_ROUTE(Messages);

constexpr std::size_t large = 300'000;  // goes by rendezvous on every route

std::vector<std::size_t> sizes_around_thresholds() {
  std::vector<std::size_t> sizes{0, 1, 1400, 1472, 8972, large};
  for (std::size_t power = 8; power <= 1 << 20; power *= 2)
    sizes.insert(sizes.end(), {power - 1, power, power + 1});
  return sizes;
}

Status arrived(Endpoint& endpoint, Filter filter) {
  std::optional<Status> status;
  EXPECT_TRUE(eventually([&] { return (status = endpoint.probe(any_peer, filter)).has_value(); }));
  return status.value_or(Status{});
}

// Cuts a buffer into pieces of many lengths, some of them empty, and lists them backwards.
std::vector<iovec> cut(Payload& bytes, std::size_t longest) {
  std::vector<iovec> pieces;
  for (std::size_t at = 0; at < bytes.size(); at += pieces.back().iov_len) {
    pieces.push_back({&bytes[at], std::min(pieces.size() * 7919 % longest, bytes.size() - at)});
  }
  std::reverse(pieces.begin(), pieces.end());
  return pieces;
}

Payload joined(const std::vector<iovec>& pieces) {
  Payload bytes;
  for (const iovec& piece : pieces) {
    std::copy_n(static_cast<const std::byte*>(piece.iov_base), piece.iov_len, std::back_inserter(bytes));
  }
  return bytes;
}

TEST_P(Messages, GoByTheRouteThatWasAskedFor) {
  EXPECT_EQ(a.carrier(to_b),
            (std::array{"shm", "udp", "loopback", "udp"}[static_cast<std::size_t>(GetParam())]));
  const Statistics counts = a.statistics();
  EXPECT_EQ((GetParam() == Way::shm ? counts.same_host : counts.engine).messages_sent, 1U);
  EXPECT_EQ(counts.peers, 1U);
}

TEST_P(Messages, OfEveryLengthArriveWholeWhetherPostedEarlyOrLate) {
  for (const bool early : {true, false}) {
    for (const std::size_t size : sizes_around_thresholds()) {
      const Payload message = pattern(size, size);
      Payload buffer(size + 1);
      Request receive = early ? b.receive(to_a, Tag{size}, buffer) : Request();
      Request send = a.send(to_b, Tag{size}, message, {.immediate = ~size});
      while (!early && !b.probe(to_a, Tag{size})) a.poll();
      if (!early) receive = b.receive(to_a, Tag{size}, buffer);
      const Status status = finish(receive, a);
      ASSERT_EQ(finish(send, b).error, Errc::ok) << size;
      ASSERT_EQ(status.error, Errc::ok) << size;
      ASSERT_EQ(status.size, size);
      ASSERT_EQ(status.immediate, ~size);
      buffer.pop_back();
      ASSERT_TRUE(buffer == message) << size;
    }
  }
}

TEST_P(Messages, MatchByTagMaskLaneAndSourceInOrder) {
  for (int number = 0; number < 6; ++number) {
    const SendOptions lane{.lane = Lane{number == 0}};
    ASSERT_TRUE(a.send(to_b, Tag{0x10U + number % 3U}, bytes_of(number), lane).wait().ok());
  }
  const auto take = [&](Peer source, Filter filter) {
    int number = -1;
    const Status status = b.receive(source, filter, bytes_of(number)).wait();
    EXPECT_EQ(status.peer, to_a);
    EXPECT_EQ(status.tag, Tag{0x10U + number % 3U});
    return number;
  };
  EXPECT_EQ(take(to_a, Tag{0x10}), 3);
  EXPECT_FALSE(b.probe(b.self(), any_tag));
  EXPECT_EQ(take(any_peer, {Tag{0x2}, 0xf}), 2);
  EXPECT_EQ(take(any_peer, any_tag), 1);
  EXPECT_EQ(take(to_a, any_tag), 4);
  EXPECT_EQ(take(any_peer, {Tag{}, 0, Lane{1}}), 0);
}

TEST_P(Messages, KeepTheirOwnTagAndImmediateWordInARunOfSimilarOnes) {
  const std::array<std::optional<std::uint64_t>, 3> words{std::nullopt, 0, 7};
  for (std::size_t step = 0; step < 36 * 2; ++step) {
    const std::size_t choice = step % 2 == 0 ? step / 12 : step / 2 % 6;  // every pair, in both orders
    const Tag tag{choice % 2};
    ASSERT_TRUE(a.send(to_b, tag, {}, {.immediate = words[choice / 2]}).wait().ok());
    Request receive = b.receive(to_a, any_tag, {});
    ASSERT_EQ(finish(receive, a).tag, tag);
    ASSERT_EQ(receive.wait().immediate, words[choice / 2]);
  }
}

TEST_P(Messages, ATruncatedOneReportsItsLengthAndSparesWhatFollows) {
  for (const std::size_t size : {std::size_t{100}, std::size_t{10'000}, large}) {
    for (const std::size_t room : {std::size_t{0}, std::size_t{7}, size - 1}) {
      const Payload message = pattern(size, room);
      Payload buffer(size);
      Request send = a.send(to_b, Tag{}, message);
      const Status status = b.receive(to_a, Tag{}, {buffer.data(), room}).wait();
      EXPECT_EQ(status.error, Errc::truncated);
      EXPECT_EQ(status.size, size);
      Payload expected = message;
      std::fill(expected.begin() + static_cast<std::ptrdiff_t>(room), expected.end(), std::byte{});
      EXPECT_TRUE(buffer == expected);
      EXPECT_TRUE(send.wait().ok());

      send = a.send(to_b, Tag{}, message);
      EXPECT_TRUE(b.receive(to_a, Tag{}, buffer).wait().ok());
      EXPECT_TRUE(buffer == message);
    }
  }
}

TEST_P(Messages, MayBeInPiecesAtBothEnds) {
  for (const std::size_t size : {std::size_t{3000}, large}) {
    Payload message = pattern(size, 1);
    Payload buffer(size);
    const std::vector<iovec> from = cut(message, size / 20);
    const std::vector<iovec> to = cut(buffer, size / 300);
    Request receive = b.receive(to_a, Tag{}, Buffer::from_pieces(to));
    Request send = a.send(to_b, Tag{}, ConstBuffer::from_pieces(from));
    EXPECT_TRUE(finish(receive, a).ok() && send.wait().ok());
    EXPECT_TRUE(joined(to) == joined(from));
  }
}

TEST_P(Messages, ThousandsOfLargeOnesMayBeUnderWayAtOnce) {
  constexpr std::size_t count = 3000;
  constexpr std::size_t size = 20'000;
  const Payload message = pattern(size + count, 1);
  Payload buffer(count * size);
  for (std::size_t at = 0; at < count; ++at)
    b.post_receive(Context{at}, to_a, Tag{}, {&buffer[at * size], size});
  for (std::size_t at = 0; at < count; ++at) a.post_send({}, to_b, Tag{}, {&message[at], size});
  for (std::size_t left = count; left != 0; --left) {
    const Completion done = next_completion(b);
    const auto at = static_cast<std::size_t>(done.context);
    ASSERT_TRUE(done.status.ok() && std::memcmp(&buffer[at * size], &message[at], size) == 0) << at;
  }
  a.close();
}

TEST_P(Messages, MayBeInAllocatedMemory) {
  const Memory from = a.allocate(3 << 20);
  const Memory to = b.allocate(3 << 20);
  fill({from.data(), from.size()}, 1);
  Request receive = b.receive(to_a, Tag{}, to);
  EXPECT_TRUE(a.send(to_b, Tag{}, from).wait().ok() && receive.wait().ok());
  EXPECT_EQ(std::memcmp(from.data(), to.data(), to.size()), 0);
}

TEST_P(Messages, ASynchronousSendWaitsForTheMatchAndADeliveredOneForArrival) {
  Request send = a.send(to_b, Tag{1}, {}, {.synchronous = true});
  EXPECT_TRUE(a.send(to_b, Tag{2}, {}, {.delivered = true}).wait().ok());
  EXPECT_EQ(b.statistics().unexpected_messages, 2U);
  EXPECT_FALSE(send.wait_until(after(10ms)));
  EXPECT_TRUE(b.receive(to_a, Tag{1}, {}).wait().ok() && send.wait().ok());
}

TEST_P(Messages, AClaimedOneGoesToNoOtherReceive) {
  const Payload message = pattern(large, 1);
  Request first = a.send(to_b, Tag{1}, message);
  Request second = a.send(to_b, Tag{1}, message);
  EXPECT_TRUE(a.send(to_b, Tag{1}, {}, {.delivered = true}).wait().ok());
  EXPECT_EQ(arrived(b, Tag{1}).size, large);
  const Message claimed = b.claim(to_a, any_tag).value();
  b.discard(b.claim(to_a, any_tag).value());
  EXPECT_TRUE(second.wait().ok());
  EXPECT_EQ(b.receive(to_a, Tag{1}, {}).wait().size, 0U);

  Payload buffer(large);
  EXPECT_TRUE(b.receive(claimed, buffer).wait().ok() && first.wait().ok());
  EXPECT_TRUE(buffer == message);
  EXPECT_EQ(b.receive(claimed, buffer).wait().error, Errc::invalid_argument);
}

TEST_P(Messages, UnmatchedOperationsCanBeCancelledOrTimeOut) {
  const Payload message(large);
  Request receive = b.receive(to_a, Tag{1}, {});
  receive.cancel();
  EXPECT_EQ(receive.wait().error, Errc::cancelled);
  Request send = a.send(to_b, Tag{1}, message);
  send.cancel();
  EXPECT_EQ(send.wait().error, Errc::cancelled);
  EXPECT_FALSE(send.wait().may_have_taken_effect);

  const Deadline deadline = after(20ms);
  EXPECT_EQ(b.receive(any_peer, Tag{2}, {}, deadline).wait().error, Errc::timed_out);
  EXPECT_GE(Deadline::clock::now(), deadline);
  EXPECT_EQ(a.send(to_b, Tag{1}, message, {.deadline = after(5ms)}).wait().error, Errc::timed_out);
  EXPECT_TRUE(eventually([&] { return b.statistics().unexpected_messages == 0; }));
}

TEST_P(Messages, ACancelThatRacesWithTheMatchGivesOneCompletion) {
  for (std::uint64_t round = 0; round < 200; ++round) {
    std::uint64_t word = ~round;
    const Ticket ticket = b.post_receive(Context{round}, to_a, Tag{}, bytes_of(word));
    ASSERT_EQ(a.try_send(to_b, Tag{}, bytes_of(round)), Errc::ok);
    for (std::uint64_t turn = 0; turn < round % 4; ++turn) a.poll(), b.poll();
    b.cancel(ticket);
    b.cancel(ticket);
    const Completion completion = next_completion(b);
    ASSERT_EQ(completion.context, Context{round});
    if (!completion.status.ok()) {
      ASSERT_EQ(completion.status.error, Errc::cancelled);
      ASSERT_EQ(word, ~round);
      Request again = b.receive(to_a, Tag{}, bytes_of(word));
      ASSERT_TRUE(finish(again, a).ok());
    }
    ASSERT_EQ(word, round);
  }
  std::array<Completion, 1> extra;
  EXPECT_EQ(b.poll(extra), 0U);
}

TEST_P(Messages, PostedReceivesEndOnceEachHoweverTheyEnd) {
  const Payload message = pattern(1000, 3);
  Payload whole(message.size());
  std::array<std::byte, 2> narrow{};
  const Ticket cancelled = b.post_receive(Context{0}, to_a, Tag{0}, {});
  const Ticket spent = b.post_receive(Context{1}, to_a, Tag{1}, narrow);
  b.post_receive(Context{2}, any_peer, Tag{2}, whole);
  b.post_receive(Context{3}, to_a, Tag{3}, {});
  b.post_receive(Context{4}, any_peer, Tag{4}, {});
  const auto expect_end = [&](std::uint64_t number, Errc error, Peer peer) {
    Completion completion = next_completion(b);
    if (completion.kind == Completion::Kind::departure) completion = next_completion(b);
    EXPECT_EQ(std::tuple(completion.context, completion.status.tag, completion.status.error,
                         completion.status.peer),
              std::tuple(Context{number}, Tag{number}, error, peer));
  };

  Request send = a.send(to_b, Tag{2}, message, {.synchronous = true});
  expect_end(2, Errc::ok, to_a);
  EXPECT_TRUE(send.wait().ok() && whole == message);
  EXPECT_TRUE(a.send(to_b, Tag{1}, {message.data(), 3}).wait().ok());
  expect_end(1, Errc::truncated, to_a);
  b.post_receive(Context{5}, to_a, Tag{5}, {});  // in the place of the spent one
  b.cancel(spent);
  b.cancel(cancelled);
  expect_end(0, Errc::cancelled, to_a);
  a.close();
  expect_end(3, Errc::peer_closed, to_a);
  expect_end(5, Errc::peer_closed, to_a);
  b.close();
  expect_end(4, Errc::endpoint_closed, any_peer);
}

TEST_P(Messages, AnAbandonedTransferLeavesItsBuffersAlone) {
  const Payload original = pattern(16 << 20, 1);
  for (const bool by_receiver : {true, false}) {
    Payload message = original;
    Payload buffer(message.size());
    Request receive = b.receive(to_a, Tag{}, buffer);
    Request send = a.send(to_b, Tag{}, message);
    for (int turn = 0; turn < 3; ++turn) b.poll(), a.poll();
    Payload& reused = by_receiver ? buffer : message;
    (by_receiver ? receive : send) = {};
    std::memset(reused.data(), 0x5a, reused.size());
    const Errc error = (by_receiver ? send : receive)
                           .wait_until(after(by_receiver ? 50ms : patience))
                           .value_or(Status{})
                           .error;
    EXPECT_TRUE(error == Errc::abandoned_by_peer || error == Errc::ok) << describe(error);
    EXPECT_TRUE(reused == Payload(reused.size(), std::byte{0x5a}));
    EXPECT_TRUE(by_receiver || error != Errc::ok || buffer == original);
  }
}

TEST_P(Messages, ABufferMappedAgainAtTheSameAddressSendsItsNewBytes) {
  void* place = nullptr;
  for (const std::uint64_t seed : {1, 2}) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place == nullptr ? 0 : MAP_FIXED);
    place = mmap(place, large, PROT_READ | PROT_WRITE, flags, -1, 0);
    fill({static_cast<std::byte*>(place), large}, seed);
    Payload buffer(large);
    Request receive = b.receive(to_a, Tag{}, buffer);
    EXPECT_TRUE(a.send(to_b, Tag{}, {place, large}).wait().ok() && receive.wait().ok());
    EXPECT_TRUE(buffer == pattern(large, seed));
  }
  munmap(place, large);
}

TEST_P(Messages, ArriveWhileTheSenderMakesNoMoreCalls) {
  for (int number = 0; number < 100; ++number) ASSERT_EQ(a.try_send(to_b, Tag{}, bytes_of(number)), Errc::ok);
  for (int number = 0, got = -1; number < 100; ++number) {
    ASSERT_TRUE(b.receive(to_a, Tag{}, bytes_of(got), after(patience)).wait().ok());
    ASSERT_EQ(got, number);
  }
}

TEST_P(Messages, TheDescriptorWakesASleeperOnlyWhenThereIsNews) {
  pollfd source{b.descriptor(), POLLIN, 0};
  b.post_receive(Context{5}, any_peer, any_tag, {});
  while (!b.arm()) {
  }
  EXPECT_EQ(::poll(&source, 1, 20), 0);
  EXPECT_TRUE(a.send(to_b, Tag{}, {}).wait().ok());
  EXPECT_EQ(::poll(&source, 1, static_cast<int>(patience.count())), 1);
  EXPECT_FALSE(b.arm());
  EXPECT_EQ(next_completion(b).context, Context{5});
}

TEST_P(Messages, ThreadsShareAnEndpoint) {
  std::vector<std::jthread> threads;
  for (std::uint64_t tag = 0; tag < 3; ++tag) {
    const auto size = [](std::uint64_t number) { return number % 50 == 0 ? 40'000 : number % 100; };
    threads.emplace_back([=, this] {
      for (std::uint64_t number = 0; number < 1000; ++number) {
        const Payload message = pattern(size(number), number + tag);
        ASSERT_TRUE(a.send(to_b, Tag{tag}, message).wait().ok());
      }
    });
    threads.emplace_back([=, this] {
      for (std::uint64_t number = 0; number < 1000; ++number) {
        Payload buffer(size(number));
        ASSERT_TRUE(b.receive(to_a, Tag{tag}, buffer).wait().ok());
        ASSERT_TRUE(buffer == pattern(buffer.size(), number + tag));
      }
    });
  }
}

TEST_P(Messages, ClosingDeliversWhatWasSentAndFailsTheRest) {
  Request unanswered = a.receive(to_b, Tag{7}, {});
  Request waiting = b.receive(to_a, Tag{7}, {});
  const Payload message = pattern(1000, 1);
  for (int count = 0; count < 2000; ++count) ASSERT_TRUE(a.send(to_b, Tag{}, message).wait().ok());
  EXPECT_EQ(a.close(), Errc::ok);
  EXPECT_EQ(unanswered.wait().error, Errc::endpoint_closed);
  EXPECT_EQ(a.send(to_b, Tag{}, {}).wait().error, Errc::endpoint_closed);

  EXPECT_EQ(waiting.wait().error, Errc::peer_closed);
  const Completion departure = next_completion(b);
  EXPECT_EQ(departure.kind, Completion::Kind::departure);
  EXPECT_EQ(departure.status.peer, to_a);
  EXPECT_EQ(b.connect(a.address()), to_a);
  for (int count = 0; count < 2000; ++count) {
    Payload buffer(1000);
    ASSERT_TRUE(b.receive(to_a, Tag{}, buffer).wait().ok() && buffer == message) << count;
  }
  EXPECT_EQ(b.receive(to_a, Tag{}, {}).wait().error, Errc::peer_closed);
  EXPECT_EQ(b.try_send(to_a, Tag{}, {}), Errc::peer_closed);
}

TEST_P(Messages, PeersThatDisconnectedCanMeetAgain) {
  for (int round = 0; round < 20; ++round) {
    a.disconnect(to_b);
    EXPECT_EQ(a.try_send(to_b, Tag{}, {}), Errc::unknown_peer);
    to_b = a.connect(b.address());
    ASSERT_TRUE(a.send(to_b, Tag{}, {}).wait().ok());
    EXPECT_EQ(next_completion(b).status.peer, to_a);
    to_a = b.receive(any_peer, Tag{}, {}).wait().peer;
    ASSERT_TRUE(b.send(to_a, Tag{}, {}).wait().ok() && a.receive(to_b, Tag{}, {}).wait().ok());
  }
}

TEST_P(Messages, APeerThatOnlyListenedCanLeaveAndComeBack) {
  Endpoint listener(options(1));
  for (int round = 0; round < 20; ++round) {
    Endpoint talker(options(0));
    ASSERT_EQ(talker.try_send(talker.connect(listener.address()), Tag{}, {}), Errc::ok);
    listener.disconnect(listener.receive(any_peer, Tag{}, {}).wait().peer);
    Request send =
        listener.send(listener.connect(talker.address()), Tag{}, {}, {.deadline = after(patience)});
    const Peer again = talker.receive(any_peer, Tag{}, {}, after(patience)).wait().peer;
    ASSERT_TRUE(send.wait().ok() && talker.send(again, Tag{1}, {}).wait().ok());
  }
}

TEST_P(Messages, AFirstSendToAnEndpointThatHasGoneFails) {
  const Address gone = Endpoint(options(1)).address();
  Options impatient = options(0);
  impatient.timeout = 200ms;
  Endpoint sender(impatient);
  const Status status = sender.send(sender.connect(gone), Tag{}, {}).wait();
  EXPECT_EQ(status.error, options(0).socket.empty() ? Errc::peer_unreachable : Errc::peer_refused);
}

using Budget = EveryRoute;
SLUICE_ON_EVERY_ROUTE(Budget);

TEST_P(Budget, AFloodStaysWithinItAndTheWantedMessageBehindArrives) {
  Options frugal = options(1);
  frugal.unexpected_bytes = 16 << 20;
  Endpoint receiver(frugal);
  Endpoint sender(options(0));
  const Peer peer = sender.connect(receiver.address());
  constexpr std::uint64_t count = 12'000;
  const Payload message = pattern(4000 + count, 1);
  const auto part = [&](std::uint64_t number) { return std::span(message).subspan(number, 4000); };
  for (std::uint64_t number = 0; number < count; ++number) {
    if (number % 2 == 0) sender.post_send({}, peer, Tag{number}, part(number));
    while (number % 2 == 1 && sender.try_send(peer, Tag{number}, part(number)) != Errc::ok) {
      receiver.poll();
      sender.poll();
    }
  }
  Request wanted = sender.send(peer, Tag{count}, message);
  Payload buffer(message.size());
  EXPECT_TRUE(receiver.receive(any_peer, Tag{count}, buffer).wait().ok() && buffer == message);
  EXPECT_LE(receiver.statistics().unexpected_bytes, frugal.unexpected_bytes);
  EXPECT_EQ(receiver.statistics().unexpected_messages, count);

  for (std::uint64_t number = 0; number < count; ++number) {
    Request receive = receiver.receive(any_peer, any_tag, buffer);
    ASSERT_EQ(finish(receive, sender).tag, Tag{number});
    ASSERT_EQ(std::memcmp(buffer.data(), part(number).data(), 4000), 0);
  }
}

TEST_P(Budget, ClosingWaitsToDeliverPayloadsThatTheSenderKept) {
  Options frugal = options(1);
  frugal.unexpected_bytes = 0;
  Endpoint receiver(frugal);
  Endpoint sender(options(0));
  const Peer peer = sender.connect(receiver.address());
  const Payload message = pattern(4000, 1);
  ASSERT_TRUE(sender.send(peer, Tag{}, message).wait().ok());
  for (int count = 1; count < 20; ++count) ASSERT_EQ(sender.try_send(peer, Tag{}, message), Errc::ok);
  const std::jthread closer([&] { EXPECT_EQ(sender.close(), Errc::ok); });
  ASSERT_TRUE(eventually([&] { return receiver.statistics().unexpected_messages == 20; }));
  EXPECT_EQ(receiver.statistics().unexpected_bytes, message.size());
  for (int count = 0; count < 20; ++count) {
    Payload buffer(message.size());
    ASSERT_TRUE(receiver.receive(any_peer, any_tag, buffer).wait().ok() && buffer == message);
  }
}

TEST(SelfMessages, OfEveryLengthArriveWhole) {
  Endpoint endpoint({.rails = {"udp:lo"}});
  EXPECT_EQ(endpoint.connect(endpoint.address()), endpoint.self());
  for (const std::size_t size : sizes_around_thresholds()) {
    const Payload message = pattern(3 * size, size);
    Payload buffer(message.size());
    Request send = endpoint.send(endpoint.self(), Tag{}, message, {.synchronous = size % 2 == 0});
    EXPECT_EQ(endpoint.receive(any_peer, Tag{}, buffer).wait().peer, endpoint.self());
    EXPECT_TRUE(send.wait().ok() && buffer == message) << size;
  }
  EXPECT_EQ(endpoint.carrier(endpoint.self()), "self");
}

}  // namespace
}  // namespace sluice::test
