// The provider as libfabric's callers see it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "tests/provider/station.hpp"
#include "tests/support/files.hpp"
#include "tests/support/process.hpp"

namespace sluice::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST_F(Provider, ExportsOneSymbol) {
  const Outcome symbols =
      run({"nm", "--dynamic", "--defined-only", "--format=just-symbols", built("lib/libsluice-fi.so")});
  EXPECT_EQ(symbols.out, "fi_prov_ini\n") << symbols;
}

TEST_F(Provider, AnswersOnlyWhenAskedForByName) {
  const auto offered = [](const char* variable, const char* hint) {
    const auto look = [&] {
      variable != nullptr ? setenv("FI_PROVIDER", variable, 1) : unsetenv("FI_PROVIDER");
      const Owned<fi_info> hints(fi_allocinfo());
      if (hint != nullptr) hints->fabric_attr->prov_name = strdup(hint);
      const Owned<fi_info> offers = offer_for(hints.get());
      for (const fi_info* offer = offers.get(); offer != nullptr; offer = offer->next) {
        std::printf("%s\n", offer->fabric_attr->prov_name);
      }
      std::fflush(stdout);
    };
    const Outcome outcome = Process::fork(look).wait();
    EXPECT_TRUE(outcome.ok()) << outcome;
    return outcome.out;
  };
  EXPECT_THAT(offered(nullptr, nullptr), Not(HasSubstr("sluice")));
  EXPECT_THAT(offered("^tcp", nullptr), Not(HasSubstr("sluice")));
  EXPECT_EQ(offered(nullptr, "sluice"), "sluice\n");
  EXPECT_EQ(offered("sluice", nullptr), "sluice\n");
  EXPECT_THAT(offered("udp,sluice", nullptr), HasSubstr("sluice\n"));
}

TEST_F(Provider, RefusesAnUnsupportedHintAndLogsWhy) {
  const auto refuse = [] {
    setenv("FI_LOG_LEVEL", "warn", 1);
    for (const auto spoil : std::initializer_list<void (*)(fi_info&)>{
             [](fi_info& hints) { hints.caps = FI_TAGGED | FI_HMEM; },
             [](fi_info& hints) { hints.ep_attr->type = FI_EP_MSG; },
             [](fi_info& hints) { hints.tx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_RAW; },
             [](fi_info& hints) { hints.tx_attr->inject_size = 1 << 20; },
             [](fi_info& hints) { hints.domain_attr->cq_data_size = 9; },
         }) {
      const Owned<fi_info> hints(fi_allocinfo());
      spoil(*hints);
      EXPECT_EQ(offer_for(hints.get()), nullptr);
    }
  };
  const Outcome outcome = Process::fork(refuse).wait();
  EXPECT_TRUE(outcome.ok()) << outcome;
  for (const char* reason :
       {"FI_HMEM needs FI_MR_HMEM", "the only endpoint type is FI_EP_RDM", "FI_ORDER_RAW",
        "inject_size is 1048576, and the limit is 4096", "cq_data_size is 9"}) {
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  }
}

TEST_F(Provider, SaysWhyAnEndpointCannotOpen) {
  const Outcome outcome =
      Process::fork([] { Station{}; }, {.environment{{"SLUICE_RAILS", "udp:nowhere"}}}).wait();
  EXPECT_FALSE(outcome.ok());
  EXPECT_THAT(outcome.err, testing::ContainsRegex("sluice: .*nowhere"));
}

TEST_F(Provider, KeepsAnObjectThatOthersUse) {
  const Station station;
  for (fid* handle : {&station.fabric->fid, &station.domain->fid, &station.addresses->fid,
                      &station.queue->fid, &station.sent->fid}) {
    EXPECT_EQ(fi_close(handle), -FI_EBUSY);
  }
}

TEST_F(Provider, AddressVectorRemovesReusesAndRejects) {
  const Station a;
  const Station b;
  fi_addr_t first = a.meet(b.name());
  EXPECT_EQ(a.meet(a.name()), 1U);
  check(fi_av_remove(a.addresses.get(), &first, 1, 0));
  EXPECT_EQ(fi_tinject(a.ep(), "x", 1, first, 0), -FI_EINVAL);
  EXPECT_EQ(fi_av_remove(a.addresses.get(), &first, 1, 0), -FI_EINVAL);
  EXPECT_THROW((void)a.meet(Station::Name{}), std::runtime_error);

  EXPECT_EQ(a.meet(b.name()), first);
  Station::Name found{};
  std::size_t size = found.size();
  check(fi_av_lookup(a.addresses.get(), first, found.data(), &size));
  EXPECT_EQ(found, b.name());
}

class Transfers : public Routed {};
INSTANTIATE_TEST_SUITE_P(SameHost, Transfers, testing::Values("on", "off"),
                         [](const auto& route) { return std::string(route.param); });

// Only one of the two is ever called at a time, so the other's progress is its assist thread's.
struct Pair {
  explicit Pair(const StationSettings& settings = {}) : a(settings), b(settings) {}

  void send(const std::string& text, std::uint64_t tag) const {
    check(fi_tsend(a.ep(), text.data(), text.size(), nullptr, to_b, tag, nullptr));
  }
  void receive(std::string& buffer, std::uint64_t tag) const {
    check(fi_trecv(b.ep(), buffer.data(), buffer.size(), nullptr, to_a, tag, 0, &buffer));
  }
  void send_with(std::uint64_t flags, std::string& text, std::uint64_t tag) const {
    const iovec piece{text.data(), text.size()};
    const fi_msg_tagged message{&piece, nullptr, 1, to_b, tag, 0, &text};
    check(fi_tsendmsg(a.ep(), &message, flags));
  }
  ssize_t receive_with(std::uint64_t flags, fi_context& context, std::uint64_t tag, iovec piece = {}) const {
    const fi_msg_tagged message{&piece, nullptr, 1, to_a, tag, 0, &context};
    return fi_trecvmsg(b.ep(), &message, flags);
  }
  [[nodiscard]] Station::Event peek_until_found(std::uint64_t flags, fi_context& context,
                                                std::uint64_t tag) const {
    Station::Event event{};
    const auto found = [&] {
      check(receive_with(FI_PEEK | flags, context, tag));
      return (event = b.next()).err != FI_ENOMSG;
    };
    EXPECT_TRUE(eventually(found));
    return event;
  }

  Station a;
  Station b;
  fi_addr_t to_b = a.meet(b.name());
  fi_addr_t to_a = b.meet(a.name());
};

std::string noise(std::size_t size) {
  std::mt19937 random(static_cast<unsigned>(size));
  std::string text(size, '\0');
  for (char& letter : text) letter = static_cast<char>(random());
  return text;
}

// A text in pieces of random lengths, each in an allocation of its own.
struct Scattered {
  Scattered(std::string_view text, std::mt19937& random) {
    for (std::size_t cuts = random() % 16; cuts != 0; --cuts) {
      text.remove_prefix(parts.emplace_back(text.substr(0, random() % (text.size() + 1))).size());
    }
    parts.emplace_back(text);
    for (std::string& part : parts) pieces.push_back({part.data(), part.size()});
  }

  std::vector<std::string> parts;
  std::vector<iovec> pieces;
};

constexpr std::size_t sizes[] = {0, 1, 4096, 4097, 70'000, (1 << 20) + 1};

TEST_P(Transfers, CarryBytesTagDataAndSource) {
  const Pair pair;
  for (const std::size_t size : sizes) {
    std::string text = noise(size);
    std::string buffer(size + 1, '#');
    check(fi_trecv(pair.b.ep(), buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, 0x100, 0xFF, &buffer));
    check(fi_tsenddata(pair.a.ep(), text.data(), size, nullptr, ~size, pair.to_b, 0x1AB, &text));
    const auto received = pair.b.next();
    EXPECT_EQ(std::tuple(received.err, received.op_context, received.flags, received.source),
              std::tuple(0, &buffer, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA, pair.to_a));
    EXPECT_EQ(std::tuple(received.len, received.tag, received.data), std::tuple(size, 0x1ABU, ~size));
    EXPECT_TRUE(buffer == text + '#') << size;
    const auto sent = pair.a.next();
    EXPECT_EQ(std::tuple(sent.err, sent.op_context, sent.flags), std::tuple(0, &text, FI_SEND | FI_TAGGED));
  }
  EXPECT_EQ(fi_cntr_read(pair.a.sent.get()), std::size(sizes));
  EXPECT_EQ(fi_cntr_read(pair.b.received.get()), std::size(sizes));
}

TEST_P(Transfers, GatherAndScatterThoughTheListsAreGoneAtOnce) {
  const Pair pair;
  std::mt19937 random(1);
  for (std::size_t round = 0; round < 3 * std::size(sizes); ++round) {
    const std::string text = noise(sizes[round % std::size(sizes)]);
    Scattered out(text, random);
    Scattered in(std::string(text.size(), '#'), random);
    check(fi_sendv(pair.a.ep(), out.pieces.data(), nullptr, out.pieces.size(), pair.to_b, nullptr));
    std::ranges::fill(out.pieces, iovec{});
    check(fi_recvv(pair.b.ep(), in.pieces.data(), nullptr, in.pieces.size(), FI_ADDR_UNSPEC, nullptr));
    std::ranges::fill(in.pieces, iovec{});
    EXPECT_EQ(pair.b.next().len, text.size());
    EXPECT_TRUE(std::accumulate(in.parts.begin(), in.parts.end(), std::string()) == text) << round;
    EXPECT_EQ(pair.a.next().err, 0);
  }
}

TEST_P(Transfers, TaggedAndUntaggedNeverMatch) {
  const Pair pair;
  char tagged = 0;
  char untagged = 0;
  check(fi_trecv(pair.b.ep(), &tagged, 1, nullptr, FI_ADDR_UNSPEC, 0, ~std::uint64_t{0}, nullptr));
  check(fi_send(pair.a.ep(), "u", 1, nullptr, pair.to_b, nullptr));
  check(fi_tsend(pair.a.ep(), "t", 1, nullptr, pair.to_b, 0, nullptr));
  EXPECT_EQ(pair.b.next().flags, FI_RECV | FI_TAGGED);
  check(fi_recv(pair.b.ep(), &untagged, 1, nullptr, FI_ADDR_UNSPEC, nullptr));
  EXPECT_EQ(pair.b.next().flags, FI_RECV | FI_MSG);
  EXPECT_EQ(std::tuple(tagged, untagged), std::tuple('t', 'u'));
}

TEST_P(Transfers, TruncationReportsLengthsTagAndData) {
  const Pair pair;
  for (const std::size_t size : {100U, 300'000U}) {
    const std::string text = noise(size);
    std::string buffer(size, '#');
    check(fi_trecv(pair.b.ep(), buffer.data(), 60, nullptr, pair.to_a, 7, 0, &buffer));
    check(fi_tsenddata(pair.a.ep(), text.data(), size, nullptr, 42, pair.to_b, 7, nullptr));
    const auto event = pair.b.next();
    EXPECT_EQ(std::tuple(event.err, event.len, event.olen, event.tag, event.data),
              std::tuple(FI_ETRUNC, 60U, size - 60, 7U, 42U));
    EXPECT_TRUE(buffer == text.substr(0, 60) + std::string(size - 60, '#'));
    EXPECT_EQ(pair.a.next().err, 0);
  }
  EXPECT_EQ(fi_cntr_readerr(pair.b.received.get()), 2U);
}

TEST_P(Transfers, PeekClaimAndDiscard) {
  const Pair pair;
  fi_context first{};
  fi_context second{};
  check(pair.receive_with(FI_PEEK, first, 1));
  EXPECT_EQ(pair.b.next().err, FI_ENOMSG);

  const std::vector<std::string> texts{noise(300'000), noise(200'000), noise(10), noise(20)};
  for (const std::string& text : texts) pair.send(text, 1);
  EXPECT_EQ(pair.peek_until_found(0, first, 1).len, texts[0].size());
  EXPECT_EQ(pair.peek_until_found(FI_CLAIM, first, 1).len, texts[0].size());
  EXPECT_EQ(pair.peek_until_found(FI_CLAIM, second, 1).len, texts[1].size());
  EXPECT_EQ(pair.peek_until_found(FI_DISCARD, second, 1).len, texts[2].size());

  std::string buffer(texts[3].size(), '#');
  pair.receive(buffer, 1);
  EXPECT_EQ(pair.b.next().err, 0);
  EXPECT_EQ(buffer, texts[3]);

  check(pair.receive_with(FI_CLAIM | FI_DISCARD, second, 1));
  EXPECT_EQ(pair.b.next().op_context, &second);
  buffer.resize(texts[0].size());
  check(pair.receive_with(FI_CLAIM, first, 1, {buffer.data(), buffer.size()}));
  EXPECT_EQ(pair.b.next().op_context, &first);
  EXPECT_TRUE(buffer == texts[0]);
  EXPECT_EQ(pair.receive_with(FI_CLAIM, first, 1), -FI_EINVAL);
  for (std::size_t i = 0; i < texts.size(); ++i) EXPECT_EQ(pair.a.next().err, 0);
}

TEST_P(Transfers, CancelledReceiveLeavesTheMessageToTheNext) {
  const Pair pair;
  std::string cancelled = "....";
  std::string buffer = "....";
  pair.receive(cancelled, 1);
  pair.receive(buffer, 1);
  check(fi_cancel(&pair.b.ep()->fid, &cancelled));
  const auto event = pair.b.next();
  EXPECT_EQ(std::tuple(event.err, event.op_context), std::tuple(FI_ECANCELED, &cancelled));
  EXPECT_EQ(fi_cancel(&pair.b.ep()->fid, &cancelled), -FI_ENOENT);
  const std::string text = "text";
  pair.send(text, 1);
  EXPECT_EQ(pair.b.next().op_context, &buffer);
  EXPECT_EQ(cancelled + buffer, "....text");
}

TEST_P(Transfers, SelectiveCompletionReportsOnlyWhatAsks) {
  const Pair pair({.queue_flags = FI_SELECTIVE_COMPLETION});
  std::string silent = noise(100'000);
  std::string loud = "loud";
  std::string buffer(silent.size(), '#');
  pair.receive(buffer, 1);
  pair.send_with(0, silent, 1);
  pair.send_with(FI_COMPLETION | FI_DELIVERY_COMPLETE, loud, 2);
  check(fi_cntr_wait(pair.b.received.get(), 1, -1));
  check(fi_cntr_wait(pair.a.sent.get(), 2, -1));
  EXPECT_EQ(pair.a.next().op_context, &loud);
  EXPECT_TRUE(pair.a.quiet() && pair.b.quiet());
  EXPECT_TRUE(buffer == silent);
}

TEST_P(Transfers, MatchCompleteWaitsForTheReceive) {
  const Pair pair;
  std::string text = "text";
  pair.send_with(FI_MATCH_COMPLETE | FI_INJECT, text, 1);
  text = "gone";
  EXPECT_TRUE(pair.a.quiet());
  std::string buffer = "....";
  pair.receive(buffer, 1);
  EXPECT_EQ(pair.a.next().op_context, &text);
  EXPECT_EQ(pair.b.next().err, 0);
  EXPECT_EQ(buffer, "text");
}

TEST_P(Transfers, MultiReceivePacksMessagesAndReleasesItsBuffers) {
  const Pair pair;
  const std::size_t minimum = 1000;
  check(fi_setopt(&pair.b.ep()->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, sizeof minimum));
  std::array<std::string, 2> buffers{std::string(2500, '#'), std::string(2500, '#')};
  for (std::string& buffer : buffers) {
    const iovec piece{buffer.data(), buffer.size()};
    const fi_msg message{&piece, nullptr, 1, FI_ADDR_UNSPEC, &buffer};
    check(fi_recvmsg(pair.b.ep(), &message, FI_MULTI_RECV));
  }
  // The third leaves too little room in the first buffer.
  const std::vector<std::string> texts{noise(900), noise(500), noise(200), noise(700)};
  for (const std::string& text : texts) {
    check(fi_send(pair.a.ep(), text.data(), text.size(), nullptr, pair.to_b, nullptr));
  }
  std::vector<std::string> received;
  bool released = false;
  while (received.size() < texts.size() || !released) {
    const auto event = pair.b.next();
    ASSERT_EQ(event.err, 0);
    ASSERT_FALSE(released && event.op_context == buffers.data());
    if ((event.flags & FI_RECV) != 0) received.emplace_back(static_cast<char*>(event.buf), event.len);
    if ((event.flags & FI_MULTI_RECV) != 0) released = event.op_context == buffers.data();
  }
  EXPECT_EQ(received, texts);
  EXPECT_TRUE(buffers[0].starts_with(texts[0] + texts[1] + texts[2] + '#'));
  check(fi_cancel(&pair.b.ep()->fid, &buffers[1]));
  EXPECT_EQ(pair.b.next().err, FI_ECANCELED);
}

// More than any ring holds, with nobody reading either queue meanwhile.
TEST_P(Transfers, ABacklogKeepsItsOrder) {
  const Pair pair;
  std::vector<std::uint64_t> words(50'000);
  std::vector<std::uint64_t> received(words.size());
  for (std::size_t i = 0; i < words.size(); ++i) {
    words[i] = i;
    ssize_t result = i % 3 == 0 ? fi_tinject(pair.a.ep(), &words[i], 8, pair.to_b, 1) : -FI_EAGAIN;
    if (result == -FI_EAGAIN) result = fi_tsend(pair.a.ep(), &words[i], 8, nullptr, pair.to_b, 1, nullptr);
    check(result);
  }
  for (std::uint64_t& word : received)
    check(fi_trecv(pair.b.ep(), &word, 8, nullptr, pair.to_a, 1, 0, &word));
  for (std::uint64_t& word : received) ASSERT_EQ(pair.b.next().op_context, &word);
  EXPECT_TRUE(received == words);
  check(fi_cntr_wait(pair.a.sent.get(), words.size(), -1));
}

TEST_P(Transfers, DescriptorTurnsReadableAndSignalEndsAWait) {
  const Pair pair({.threading = FI_THREAD_SAFE});
  std::string buffer = "....";
  pair.receive(buffer, 1);
  pollfd watched{.events = POLLIN};
  fid* queue = &pair.b.queue->fid;
  check(fi_control(queue, FI_GETWAIT, &watched.fd));
  ASSERT_TRUE(eventually([&] { return fi_trywait(pair.b.fabric.get(), &queue, 1) == 0; }));
  EXPECT_EQ(poll(&watched, 1, 0), 0);
  const std::string text = "text";
  pair.send(text, 1);
  EXPECT_EQ(poll(&watched, 1, static_cast<int>(patience.count())), 1);
  EXPECT_EQ(pair.b.next().op_context, &buffer);

  const std::jthread signaller([&] { fi_cq_signal(pair.b.queue.get()); });
  Station::Event event{};
  EXPECT_EQ(fi_cq_sread(pair.b.queue.get(), &event, 1, nullptr, -1), -FI_EAGAIN);
}

TEST_P(Transfers, PollSetFindsTheQueueWithNews) {
  const Pair pair;
  fi_poll_attr attributes{};
  fid_poll* opened = nullptr;
  check(fi_poll_open(pair.b.domain.get(), &attributes, &opened));
  const Owned<fid_poll> set(opened);
  check(fi_poll_add(opened, &pair.b.queue->fid, 0));
  check(fi_poll_add(opened, &pair.b.sent->fid, 0));
  std::array<void*, 2> contexts{};
  std::string buffer = "....";
  pair.receive(buffer, 1);
  EXPECT_EQ(fi_poll(opened, contexts.data(), 2), 0);
  const std::string text = "text";
  pair.send(text, 1);
  EXPECT_TRUE(eventually([&] { return fi_poll(opened, contexts.data(), 2) == 1; }));
  EXPECT_EQ(buffer, text);
}

TEST_P(Transfers, ThreadsShareAnEndpoint) {
  const Pair pair({.threading = FI_THREAD_SAFE});
  constexpr std::size_t count = 300;
  const auto text_of = [](std::size_t tag, std::size_t i) {
    return noise(i % 50 == 0 ? 50'000 + tag : i + tag);
  };
  std::array<std::vector<std::string>, 4> texts;
  std::array<std::vector<std::string>, 4> buffers;
  std::vector<std::jthread> threads;
  for (std::size_t tag = 0; tag < texts.size(); ++tag) {
    for (std::size_t i = 0; i < count; ++i) {
      buffers[tag].emplace_back(texts[tag].emplace_back(text_of(tag, i)).size(), '#');
    }
    threads.emplace_back([&, tag] {
      for (std::size_t i = 0; i < count; ++i) {
        pair.send(texts[tag][i], tag);
        pair.receive(buffers[tag][i], tag);
        EXPECT_EQ(pair.b.next().err, 0);
        EXPECT_EQ(pair.a.next().err, 0);
      }
    });
  }
  threads.clear();
  EXPECT_TRUE(buffers == texts);
}

TEST_P(Transfers, ADeadPeerFailsItsOperationsWithACause) {
  setenv("SLUICE_TIMEOUT", "2", 1);
  const Station survivor;
  const Station::Name name = survivor.name();
  const auto greet_and_hang = [&] {
    const Station doomed;
    const Station::Name own = doomed.name();
    check(fi_tsend(doomed.ep(), own.data(), own.size(), nullptr, doomed.meet(name), 1, nullptr));
    pause();
  };
  const Process child = Process::fork(greet_and_hang, {.environment{{"SLUICE_SAME_HOST", GetParam()}}});
  Station::Name other{};
  check(fi_trecv(survivor.ep(), other.data(), other.size(), nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
  EXPECT_EQ(survivor.next().source, FI_ADDR_NOTAVAIL);
  check(fi_trecv(survivor.ep(), nullptr, 0, nullptr, survivor.meet(other), 2, 0, &other));
  child.signal(SIGKILL);
  const auto event = survivor.next();
  EXPECT_EQ(event.op_context, &other);
  EXPECT_THAT(event.err, testing::AnyOf(FI_ECONNRESET, FI_EHOSTUNREACH));
  EXPECT_THAT(fi_cq_strerror(survivor.queue.get(), event.prov_errno, nullptr, nullptr, 0), HasSubstr("peer"));
}

}  // namespace
}  // namespace sluice::test
