// The rings between a daemon's threads. This program also runs under ThreadSanitizer.
#include "node/crossbar.hpp"

#include <gmock/gmock.h>
#include <poll.h>

#include <thread>

#include "dataplane/wire/format.hpp"
#include "node/mailbox.hpp"
#include "tests/support/wait.hpp"

namespace sluice::test {
namespace {

using dataplane::FrameHeader;

constexpr std::uint32_t frame_size = 1000;

// Frames that number themselves, and are otherwise filled with that number's low byte.
void write_frame(hw::Fragment& frame, EngineIndex engine, std::uint64_t number) {
  frame.size = static_cast<std::uint32_t>(std::max(number % frame_size, sizeof(FrameHeader)));
  frame.remote.port = static_cast<std::uint16_t>(number);
  std::memset(frame.data, static_cast<std::uint8_t>(number), frame.size);
  store(frame.data, FrameHeader{.engine = engine, .number = number});
}

std::uint64_t read_frame(const hw::Fragment& frame) {
  const std::uint64_t number = load<FrameHeader>(frame.data).number;
  const Bytes body = Bytes(frame.data, frame.size).subspan(sizeof(FrameHeader));
  EXPECT_EQ(std::ranges::count(body, static_cast<std::byte>(number)), body.size());
  EXPECT_EQ(frame.remote.port, static_cast<std::uint16_t>(number));
  return number;
}

// What is sent on it arrives on it, like frames that a NIC steers with no regard for the engine.
class Mirror final : public hw::Driver {
 public:
  Mirror() {
    info_.frame_size = frame_size;
    for (std::size_t at = 0; at < frames_.size(); ++at) frames_[at].data = memory_[at].data();
  }

  std::span<const hw::Fragment> receive() override {
    return std::span(frames_).first(std::exchange(waiting_, 0));
  }
  std::span<hw::Fragment> reserve() override { return std::span(frames_).subspan(waiting_); }
  void transmit(std::size_t count) override { waiting_ += count; }
  int wait_descriptor() override { return -1; }

 private:
  std::array<std::array<std::byte, frame_size>, 8> memory_{};
  std::array<hw::Fragment, 8> frames_{};
  std::size_t waiting_ = 0;
};

std::vector<hw::Queues> one_rail(std::size_t queues) {
  std::vector<hw::Queues> rails(1);
  while (rails[0].size() < queues) rails[0].push_back(std::make_unique<Mirror>());
  return rails;
}

bool send_one(hw::Driver& rail, EngineIndex engine, std::uint64_t number) {
  const std::span<hw::Fragment> room = rail.reserve();
  if (room.empty()) return false;
  write_frame(room[0], engine, number);
  rail.transmit(1);
  return true;
}

TEST(Crossbar, EveryCoreReachesEveryEngineHoweverFewQueuesTheDeviceHas) {
  constexpr EngineIndex cores = 4;
  for (std::size_t queues = 1; queues <= cores; ++queues) {
    const std::vector<hw::Queues> rails = one_rail(queues);
    node::Crossbar crossbar(rails, cores);
    for (std::uint64_t number = 0; number < 20'000; ++number) {
      const EngineIndex to = number / cores % cores;
      const bool local = number % 7 == 0;
      const auto rail_of = [&](std::size_t core) {
        return local ? crossbar.station(core).local() : crossbar.station(core).rails()[0];
      };
      ASSERT_TRUE(send_one(*rail_of(number % cores), to, number));
      std::vector<std::pair<std::size_t, std::uint64_t>> arrived;
      for (std::size_t turn = 0; turn < 2 * cores; ++turn) {
        for (const hw::Fragment& frame : rail_of(turn % cores)->receive()) {
          arrived.emplace_back(turn % cores, read_frame(frame));
        }
      }
      ASSERT_THAT(arrived, testing::ElementsAre(std::pair<std::size_t, std::uint64_t>(to, number)));
    }
  }
}

TEST(Crossbar, CoreThatStopsCostsItsOwnFramesAndNoOthers) {
  const std::vector<hw::Queues> rails = one_rail(1);
  node::Crossbar crossbar(rails, 2);
  hw::Driver& rail = *crossbar.station(0).rails()[0];
  constexpr std::uint64_t count = 5000;
  for (std::uint64_t number = 0; number < count; ++number) {
    ASSERT_TRUE(send_one(rail, 1, number));
    ASSERT_TRUE(send_one(rail, number % 2 == 0 ? 0 : 200, number));  // there is no engine 200
    ASSERT_EQ(rail.receive().size(), 1);
  }
  const node::HandoverCounters& handovers = crossbar.station(0).handovers(0);
  EXPECT_GT(handovers.drops.get(), 0);
  EXPECT_EQ(handovers.frames.get() + handovers.drops.get(), count);
}

TEST(Crossbar, SleeperIsWokenForEveryFrame) {
  const std::vector<hw::Queues> rails = one_rail(2);
  node::Crossbar crossbar(rails, 2);
  constexpr std::uint64_t rounds = 3000;
  const auto play = [&](EngineIndex core) {
    node::Station& station = crossbar.station(core);
    if (core == 0) send_one(*station.local(), 1, 1);
    for (std::uint64_t next = core; next < rounds;) {
      if (next == 0) next = 2;
      for (const hw::Fragment& frame : station.local()->receive()) {
        ASSERT_EQ(read_frame(frame), next);
        send_one(*station.local(), 1 - core, next + 1);
        next += 2;
      }
      if (next >= rounds || !station.prepare_sleep()) continue;
      pollfd bell{station.descriptor(), POLLIN, 0};
      ASSERT_EQ(poll(&bell, 1, static_cast<int>(patience.count())), 1);
    }
  };
  const std::jthread other(play, 1);
  play(0);
}

TEST(Mailbox, LettersArriveInOrderThoughTheWriterRunsAhead) {
  constexpr std::uint64_t count = 20'000;
  node::Mailbox<std::uint64_t> mailbox;
  const std::jthread writer([&] {
    for (std::uint64_t next = 0; next < count || !mailbox.flushed(); mailbox.flush()) {
      while (next < count && !mailbox.backed_up()) mailbox.post(next++);
      std::this_thread::yield();
    }
  });
  for (std::uint64_t next = 0; next < count;) {
    pollfd letters{mailbox.descriptor(), POLLIN, 0};
    EXPECT_EQ(poll(&letters, 1, static_cast<int>(patience.count())), 1);
    mailbox.reset();
    while (const auto letter = mailbox.take()) EXPECT_EQ(*letter, next++);
  }
}

}  // namespace
}  // namespace sluice::test
