// Rings, segments and sockets. The rings' two ends are threads here, so that ThreadSanitizer sees both.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <deque>
#include <random>
#include <semaphore>
#include <thread>
#include <vector>

#include "ipc/ring.hpp"
#include "ipc/segment.hpp"
#include "ipc/unix_socket.hpp"
#include "sluice/status.hpp"
#include "tests/support/process.hpp"

namespace sluice::ipc {
namespace {

struct Ring {
  explicit Ring(const RingShape& ring_shape) : shape(ring_shape) {}

  [[nodiscard]] bool put(Bytes bytes, std::uint8_t kind = 0, bool uncached = false) {
    std::byte* const room = writer.reserve(bytes.size());
    if (room == nullptr) return false;
    uncached ? writer.write_uncached(room, bytes) : copy_bytes(room, bytes.data(), bytes.size());
    woke_reader = writer.commit(bytes.size(), kind);
    return true;
  }

  RingShape shape;
  Segment memory = Segment::create("test", shape.footprint());
  RingWriter writer{memory.data(), shape};
  RingReader reader{memory.data(), shape};
  bool woke_reader = false;
};

constexpr RingShape small{.capacity = 4096, .max_entry = 2900};
constexpr std::array<std::byte, 8> word{};

// Payloads made of the headers that the next lap will use are the likeliest to be mistaken for entries.
std::vector<std::byte> lookalike(std::size_t size, std::uint64_t position, std::size_t capacity) {
  std::vector<std::byte> bytes(size + 8);
  for (std::size_t at = 0; at < size; at += 8) {
    const std::uint64_t next_lap = position + ring_format::header_size + at + capacity;
    store(&bytes[at], std::uint64_t{ring_format::stamp_at(next_lap)} << 32U | 8U);
  }
  bytes.resize(size);
  return bytes;
}

TEST(Ring, BehavesLikeAQueueAcrossEveryWrap) {
  constexpr std::uint64_t stamp_wrap = std::uint64_t{cache_line} << 31U;
  for (const std::uint64_t origin : {std::uint64_t{0}, stamp_wrap - 8192, std::uint64_t{0} - 8192}) {
    Ring ring({small.capacity, small.max_entry, origin});
    std::mt19937_64 random(origin);
    std::deque<std::vector<std::byte>> model;
    std::uint64_t position = origin;
    for (int step = 0; step < 20000; ++step) {
      if (random() % 2 == 0) {
        const std::size_t size = random() % (random() % 4 == 0 ? small.max_entry + 1 : 130);
        const std::vector<std::byte> bytes = lookalike(size, position, small.capacity);
        if (ring.put(bytes, static_cast<std::uint8_t>(size), random() % 4 == 0)) {
          model.push_back(bytes);
          position += RingShape::span_of(size);
        } else {
          ASSERT_FALSE(model.empty()) << "an empty ring refused " << size << " bytes";
        }
        continue;
      }
      const RingEntry entry = ring.reader.peek();
      ASSERT_EQ(static_cast<bool>(entry), !model.empty()) << "step " << step;
      if (!entry) continue;
      ASSERT_TRUE(std::ranges::equal(entry.bytes, model.front()));
      ASSERT_EQ(entry.kind, static_cast<std::uint8_t>(entry.bytes.size()));
      ASSERT_FALSE(ring.reader.pop(entry));
      model.pop_front();
    }
    EXPECT_FALSE(ring.reader.corrupt() || ring.writer.corrupt());
  }
}

TEST(Ring, ShowsNothingOfAnEntryThatWasNeverCommitted) {
  Ring ring(small);
  // The second time, the writer has cleared the lines ahead.
  for (int time = 0; time < 2; ++time) {
    std::fill_n(ring.writer.reserve(1000), 1000, std::byte{0xff});
    EXPECT_FALSE(ring.reader.peek());
    ASSERT_TRUE(ring.put(word));
    EXPECT_FALSE(ring.reader.pop(ring.reader.peek()));
    EXPECT_FALSE(ring.reader.peek());
  }
  EXPECT_FALSE(ring.reader.corrupt());
}

TEST(Ring, NeverLooksVacantAgainOnceItWasCorrupt) {
  Ring ring(small);
  const auto header = shared_word(ring.writer.reserve(0) - ring_format::header_size);
  EXPECT_TRUE(ring.reader.vacant());
  header.store(~std::uint64_t{0});
  EXPECT_FALSE(ring.reader.vacant() || ring.reader.peek());
  header.store(0);
  EXPECT_FALSE(ring.reader.vacant());
}

TEST(Ring, WakesEachSideOnceForEachRequest) {
  Ring ring(small);
  ASSERT_TRUE(ring.reader.request_wake());
  EXPECT_TRUE(ring.put(word) && ring.woke_reader);
  EXPECT_TRUE(ring.put(word) && !ring.woke_reader);
  EXPECT_FALSE(ring.reader.request_wake());

  while (ring.put(word)) {
  }
  ASSERT_TRUE(ring.writer.request_wake(word.size()));
  int wakes = 0;
  while (const RingEntry entry = ring.reader.peek()) wakes += ring.reader.pop(entry) ? 1 : 0;
  EXPECT_EQ(wakes, 1);
  EXPECT_FALSE(ring.writer.drained());
  EXPECT_FALSE(ring.reader.publish());
  EXPECT_TRUE(ring.writer.drained());
}

// The reader alternates between sleeping at once and polling for long enough to start streaming.
TEST(Ring, LosesNoEntryAndNoWakeUpBetweenThreads) {
  constexpr std::uint64_t count = 100'000;
  const auto size_of = [](std::uint64_t number) { return 8 + number * 37 % 200; };
  Ring ring({.capacity = 64 << 10, .max_entry = 256});
  std::counting_semaphore<> reader_bell(0);
  std::counting_semaphore<> writer_bell(0);
  const std::jthread writer([&] {
    for (std::uint64_t number = 0; number < count; ++number) {
      const std::size_t size = size_of(number);
      while (ring.writer.reserve(size) == nullptr) {
        ASSERT_TRUE(!ring.writer.request_wake(size) || writer_bell.try_acquire_for(test::patience));
      }
      store(ring.writer.reserve(size) + size - 8, number);
      if (ring.writer.commit(size)) reader_bell.release();
    }
  });
  for (std::uint64_t number = 0; number < count;) {
    if (const RingEntry entry = ring.reader.peek()) {
      ASSERT_EQ(entry.bytes.size(), size_of(number));
      ASSERT_EQ(load<std::uint64_t>(entry.bytes.last(8).data()), number++);
      if (ring.reader.pop(entry)) writer_bell.release();
    } else if (number % 10'000 < 6000) {
      std::this_thread::yield();
    } else {
      ASSERT_TRUE(!ring.reader.request_wake() || reader_bell.try_acquire_for(test::patience));
    }
  }
}

TEST(Ring, StaysInsideItsMemoryWhateverIsScribbledOnIt) {
  int noticed = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Ring ring(small);
    std::mt19937_64 random(seed);
    const auto inside = [&](const std::byte* at, std::size_t size) {
      return at >= ring.memory.data() + ring_format::control_size &&
             at + size <= ring.memory.data() + ring.memory.size();
    };
    for (int step = 0; step < 500; ++step) {
      ring.memory.data()[random() % (ring.memory.size() / cache_line) * cache_line + random() % 8] =
          static_cast<std::byte>(random());
      const std::size_t size = random() % 300;
      if (const std::byte* room = ring.writer.reserve(size)) {
        ASSERT_TRUE(inside(room, size));
        static_cast<void>(ring.writer.commit(size));
      }
      if (const RingEntry entry = step % 3 == 0 ? RingEntry{} : ring.reader.peek()) {
        ASSERT_TRUE(inside(entry.bytes.data(), entry.bytes.size()));
        static_cast<void>(ring.reader.pop(entry));
      }
    }
    noticed += ring.reader.corrupt() || ring.writer.corrupt() ? 1 : 0;
  }
  EXPECT_GT(noticed, 150);
}

template <class Action>
Errc error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
  return Errc::ok;
}

TEST(Segment, TravelsOverASocketAndCannotBeResized) {
  const auto [here, there] = UnixSocket::pair();
  const Segment made = Segment::create("test", 8192);
  ASSERT_EQ(here.send(word, std::array{made.descriptor()}), Io::done);
  std::array<std::byte, 8> message{};
  const Received received = there.receive(message);
  const Segment adopted = Segment::adopt(received.descriptors[0], 8192);
  made.data()[8191] = std::byte{7};
  EXPECT_EQ(adopted.data()[8191], std::byte{7});
  EXPECT_NE(ftruncate(received.descriptors[0].get(), 0), 0);
}

TEST(Segment, RefusesMemoryThatCouldFault) {
  const Fd unsealed(memfd_create("test", MFD_ALLOW_SEALING));
  ASSERT_EQ(ftruncate(unsealed.get(), 4096), 0);
  const Segment short_one = Segment::create("test", 2048);
  for (const Fd& fd :
       {Fd(dup(unsealed.get())), Fd(dup(short_one.descriptor())), Fd(open("/dev/zero", O_RDWR)), Fd()}) {
    EXPECT_EQ(error_of([&] { Segment::adopt(fd, 4096); }), Errc::protocol_violation);
  }
}

TEST(Segment, ReportsAFileSizeLimitInsteadOfDyingOfIt) {
  const test::Outcome outcome =
      test::Process::fork([] {
        const rlimit limit{4096, 4096};
        setrlimit(RLIMIT_FSIZE, &limit);
        EXPECT_EQ(error_of([] { Segment::create("test", 8192); }), Errc::limit_exceeded);
      }).wait();
  EXPECT_TRUE(outcome.ok()) << outcome;
}

TEST(UnixSocket, DeliversWhatWasSentBeforeItWasAcceptedAndThenTheHangUp) {
  const SocketName name = SocketName::abstract("sluice-test-" + std::to_string(std::random_device{}()));
  EXPECT_FALSE(UnixSocket::connect(name));
  EXPECT_EQ(errno, ECONNREFUSED);
  const UnixSocket listener = UnixSocket::listen(name);
  ASSERT_EQ(UnixSocket::connect(name).send(word), Io::done);

  const UnixSocket accepted = listener.accept();
  EXPECT_EQ(accepted.peer().value_or(ucred{}).pid, getpid());
  std::array<std::byte, 8> message{};
  EXPECT_EQ(accepted.peek(std::span(message).first(4)).result, Io::truncated);
  EXPECT_EQ(accepted.receive(message).size, word.size());
  EXPECT_EQ(accepted.receive(message).result, Io::closed);
  EXPECT_EQ(accepted.send(word), Io::closed);
}

TEST(UnixSocket, RingsADoorbellThatNobodyAnswersWithoutBlocking) {
  auto [here, there] = UnixSocket::pair();
  for (int count = 0; count < 5000; ++count) here.ring_doorbell();
  EXPECT_TRUE(there.clear_doorbell());
  there = {};
  here.ring_doorbell();
  EXPECT_FALSE(here.clear_doorbell());
}

TEST(UnixSocket, RefusesNamesThatDoNotFit) {
  EXPECT_EQ(error_of([] { SocketName::path(""); }), Errc::invalid_argument);
  EXPECT_EQ(error_of([] { SocketName::abstract(std::string(108, 'a')); }), Errc::invalid_argument);
  EXPECT_EQ(SocketName::abstract(std::string(107, 'a')).text(), '@' + std::string(107, 'a'));
}

}  // namespace
}  // namespace sluice::ipc
