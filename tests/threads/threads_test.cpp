// Application threads and the assist thread take turns at an endpoint. CI also runs this under
// ThreadSanitizer, which sees no order between two mappings of one ring, so each buffer is touched only
// through its own endpoint.
#include <poll.h>

#include <thread>

#include "tests/api/every_route.hpp"

namespace sluice::test {
namespace {

class Turns : public Pair {};
INSTANTIATE_TEST_SUITE_P(Over, Turns, testing::Values(Way::shm, Way::embedded), name_of);

constexpr int rounds = 300;

std::size_t size_in(int round) { return round % 16 == 0 ? 100'000 : 64; }

// Long enough for the assist to stand in, at moments that differ from thread to thread.
void compute_now_and_then(int round, std::uint64_t thread) {
  if (round % 37 == static_cast<int>(thread)) std::this_thread::sleep_for(3ms);
}

TEST_P(Turns, ThreadsThatComeAndGoLoseNoMessage) {
  std::vector<std::jthread> threads;
  for (std::uint64_t thread = 0; thread < 2; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < rounds; ++round) {
        const Payload sent = pattern(size_in(round), round);
        Request send = a.send(to_b, Tag{thread}, sent);
        compute_now_and_then(round, thread);
        EXPECT_TRUE(send.wait().ok());
      }
    });
    threads.emplace_back([&, thread] {
      for (int round = 0; round < rounds; ++round) {
        Payload received(size_in(round));
        Request receive = b.receive(to_a, Tag{thread}, received);
        compute_now_and_then(round, thread + 9);
        EXPECT_TRUE(receive.wait().ok());
        EXPECT_TRUE(received == pattern(size_in(round), round));
      }
    });
  }
}

TEST_P(Turns, TheAssistTakesALockThatOneThreadHasLongHadToItself) {
  std::uint64_t word = 0;
  Region region = b.expose(bytes_of(word));
  const Key key = region.key();
  std::jthread origin([&] {
    for (std::uint64_t count = 0, before = 0; count < rounds; ++count) {
      EXPECT_TRUE(a.atomic({to_b, key}, Op::add, std::uint64_t{1}, &before).wait().ok());
      EXPECT_EQ(before, count);
    }
    EXPECT_TRUE(a.send(to_b, Tag{}, {}).wait().ok());
  });
  b.post_receive(Context{}, to_a, Tag{}, {});
  Completion completion;
  for (int turn = 1; b.poll({&completion, 1}) == 0; ++turn) {
    if (turn % 4096 == 0) std::this_thread::sleep_for(3ms);
    pollfd news{b.descriptor(), POLLIN, 0};
    if (turn % 10'007 == 0 && b.arm()) poll(&news, 1, 3);
  }
  region.close();
  EXPECT_EQ(word, rounds);
}

}  // namespace
}  // namespace sluice::test
