// Huge messages, endless floods and crowds of clients, over every route.
#include <malloc.h>
#include <unistd.h>

#include "core/bytes.hpp"
#include "tests/api/every_route.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

// The same 16 MiB and a page, mapped again and again: a huge buffer with a long period, at little cost.
class Repeating {
 public:
  explicit Repeating(std::size_t size)
      : size_((size / period + 1) * period),
        data_(static_cast<std::byte*>(mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    const Fd file(memfd_create("period", 0));
    EXPECT_EQ(ftruncate(file.get(), period), 0);
    for (std::size_t at = 0; at < size_; at += period) {
      mmap(data_ + at, period, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file.get(), 0);
    }
  }
  Repeating(const Repeating&) = delete;
  Repeating& operator=(const Repeating&) = delete;
  ~Repeating() { munmap(data_, size_); }

  // Gives the period that holds `offset` memory of its own.
  std::span<std::byte> separate(std::size_t offset) {
    std::byte* const start = data_ + offset / period * period;
    mmap(start, period, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    return {start, period};
  }

  [[nodiscard]] std::byte* data() const { return data_; }

  static constexpr std::size_t period = (16 << 20) + 4096;

 private:
  std::size_t size_;
  std::byte* data_;
};

// Where a 31-bit or 32-bit length or offset would go wrong, both sides have bytes found nowhere else.
void send_huge(Endpoint& from, Endpoint& to, std::size_t size) {
  Repeating message(size);
  Repeating buffer(size);
  fill({message.data(), Repeating::period}, 1);
  const std::array places{std::size_t{0}, size / 2, size - 1};
  for (const std::size_t place : places) {
    fill(message.separate(place), place + 2);
    buffer.separate(place);
  }
  Request receive = to.receive(any_peer, Tag{1}, {buffer.data(), size + 1});
  Request send = from.send(from.connect(to.address()), Tag{1}, {message.data(), size});
  EXPECT_EQ(finish(receive, from).size, size);
  EXPECT_TRUE(receive.wait().ok() && send.wait().ok());
  EXPECT_EQ(std::memcmp(buffer.data(), message.data(), size), 0);
  EXPECT_EQ(buffer.data()[size], std::byte{});
}

constexpr std::array huge_sizes{(std::size_t{2} << 30) + 1, (std::size_t{4} << 30) + 1};

using Load = EveryRoute;
SLUICE_ON_EVERY_ROUTE(Load);

TEST_P(Load, MessagesPast2And4GiBArriveWhole) {
  Endpoint a(options(0));
  Endpoint b(options(1));
  for (const std::size_t size : huge_sizes) send_huge(a, b, size);
}

TEST(SelfLoad, MessagesPast2And4GiBArriveWhole) {
  Endpoint endpoint({.rails = {"udp:lo"}});
  for (const std::size_t size : huge_sizes) send_huge(endpoint, endpoint, size);
}

// Sends empty messages, numbered by tag, until there is an error or no room for `pause`.
std::pair<std::uint64_t, Errc> flood(Endpoint& sender, Peer peer, std::uint64_t sent,
                                     std::chrono::milliseconds pause) {
  Deadline limit = after(pause);
  while (sent < 100'000'000) {
    const Errc error = sender.try_send(peer, Tag{sent}, {});
    if (error == Errc::ok) {
      if (++sent % 64 == 0) limit = after(pause);
    } else if (error != Errc::would_block || Deadline::clock::now() > limit) {
      return {sent, error};
    } else {
      sender.poll();
    }
  }
  return {sent, Errc::ok};
}

TEST_P(Load, AnEndlessFloodIsHeldBackWithNothingLostAndFailsByNameOnlyAtTheLimit) {
  Options frugal = options(1);
  frugal.unexpected_messages = 1 << 20;
  Endpoint receiver(frugal);
  Endpoint sender(options(0));
  const Peer peer = sender.connect(receiver.address());
  const auto [sent, error] = flood(sender, peer, 0, 300ms);
  EXPECT_EQ(error, Errc::would_block);
  EXPECT_LT(sent, frugal.unexpected_messages);
  for (std::uint64_t number = 0; number < sent; ++number) {
    ASSERT_EQ(receiver.receive(any_peer, any_tag, {}).wait().tag, Tag{number});
  }

  // A receive that waits for something else lets the flood in, in case that is behind it.
  const Request waiting = receiver.receive(any_peer, Tag{~std::uint64_t{0}}, {});
  const auto [held_at, verdict] = flood(sender, peer, sent, 600ms);
  EXPECT_EQ(verdict, Errc::would_block) << "but not while the application computes";
  EXPECT_LT(held_at - sent, frugal.unexpected_messages / 2);

  std::jthread sleeper([&] { EXPECT_EQ(next_completion(receiver).status.error, Errc::too_many_unexpected); });
  const auto [failed_at, cause] = flood(sender, peer, held_at, patience);
  sleeper.join();
  EXPECT_EQ(cause, Errc::too_many_unexpected);
  EXPECT_EQ(receiver.statistics().unexpected_messages, failed_at - sent) << "every completed send is there";
  EXPECT_GE(failed_at - sent, frugal.unexpected_messages);
}

extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();  // NOLINT(*-naming)

std::size_t heap_in_use() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) return __sanitizer_get_current_allocated_bytes();
  return mallinfo2().uordblks + mallinfo2().hblkhd;
}

// Enough visits to outlast the memory of departed peers twice over. SLUICE_VISITS asks for more.
TEST_P(Load, ShortLivedClientsOnOnePortLeaveAServersMemoryFlat) {
  const char* const asked = secure_getenv("SLUICE_VISITS");
  const std::uint64_t visits = asked == nullptr ? 2400 : std::stoull(asked);
  Endpoint server(options(0));
  Options reusing = options(1);
  if (reusing.socket.empty()) reusing.port = free_port();
  std::jthread clients([&] {
    for (std::uint64_t visit = 0; visit < visits; ++visit) {
      Endpoint client(reusing);
      const Peer peer = client.connect(server.address());
      std::uint64_t echo = ~visit;
      ASSERT_EQ(client.try_send(peer, Tag{visit}, {}), Errc::ok);
      ASSERT_TRUE(client.receive(peer, any_tag, bytes_of(echo), after(patience)).wait().ok());
      ASSERT_EQ(echo, visit);
    }
  });

  // Each half's least, since a client's own memory comes and goes in the same heap.
  std::array<std::size_t, 2> least{~std::size_t{0}, ~std::size_t{0}};
  server.post_receive({}, any_peer, any_tag, {});
  for (std::uint64_t departed = 0; departed < visits;) {
    const auto [kind, context, status] = next_completion(server);
    if (kind == Completion::Kind::departure) {
      ASSERT_EQ(status.error, Errc::peer_closed);
      ++departed;
      continue;
    }
    ASSERT_TRUE(status.ok());
    const std::size_t visit = raw(status.tag);
    if (visit >= 1100 && visit < 1200) least[0] = std::min(least[0], heap_in_use());
    if (visit + 100 >= visits) least[1] = std::min(least[1], heap_in_use());
    ASSERT_EQ(server.try_send(status.peer, Tag{}, bytes_of(visit)), Errc::ok);
    server.post_receive({}, any_peer, any_tag, {});
  }
  EXPECT_EQ(server.statistics().peers, 0U);
  EXPECT_LT(least[1], least[0] + (100 << 10));
}

}  // namespace
}  // namespace sluice::test
