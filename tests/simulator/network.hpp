// A simulated network with a virtual clock: rails, each on a cable to one switch. All that happens in it
// follows from one seed.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <queue>
#include <random>
#include <unordered_map>
#include <vector>

#include "core/bytes.hpp"
#include "core/time.hpp"
#include "core/timer_heap.hpp"
#include "hw/driver.hpp"
#include "tests/simulator/cable.hpp"

namespace sluice::test {

using namespace std::chrono_literals;

// Chances are for each frame.
struct Faults {
  double loss = 0;
  double duplication = 0;
  double corruption = 0;  // one bit flips
  double forgery = 0;     // bytes change, and the checksum is made right again
  double backed_up = 0;   // a device has no room
  Duration jitter{};      // added to the delay at random, which reorders frames
};

struct RailSettings {
  std::uint32_t frame_size = 1472;
  std::uint32_t receive_bytes = 1 << 20;  // frames that find it full are dropped
  Cable cable;
};

// One at a time, since the clock is a plain function.
class Network {
 public:
  explicit Network(std::uint64_t seed);

  static Instant now() { return now_; }
  static void advance(Duration step) { now_ += step; }

  // It belongs to the machine that `owner` names at the time.
  std::unique_ptr<hw::Driver> make_rail(NetAddress address, const RailSettings& settings);
  // Frames for both rails now wait in the first one's queue at the switch.
  void share_queue(Ipv4 first, Ipv4 second);

  // When a frame next reaches the switch or a rail.
  [[nodiscard]] Instant next_event() const { return events_.empty() ? never : events_.top().when; }
  void deliver_due();
  // A frame that no rail sent. It meets no faults.
  void inject(NetAddress from, NetAddress to, Bytes bytes);

  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  bool chance(double probability) {
    return probability != 0 && static_cast<double>(random_() >> 11U) < probability * 0x1p53;
  }

  Faults faults;
  Duration delay = 5us;  // one way
  // A cut, a narrow hop or a bad way through the fabric. `from` has the source port that the frame left by.
  std::function<bool(NetAddress from, NetAddress to, std::size_t size)> blocks;
  // Sees each frame as it is sent, whatever becomes of it.
  std::function<void(NetAddress from, NetAddress to, Bytes frame)> watches;
  // A device that takes no frames, as some do without a link.
  std::function<bool(Ipv4 rail)> jammed;

  std::uint64_t overflows = 0;  // frames that a queue had no room for

  // When each machine should next run, by its number. A frame that arrives brings that forward.
  TimerHeap wakeups;
  std::uint32_t owner = 0;

  // Whether the code that runs now is the network's own.
  static inline bool busy = false;

 private:
  class Rail;

  using Loan = std::shared_ptr<bool>;  // whether it is out; each frame on its way holds it

  struct Frame {
    NetAddress from;
    Ipv4 to{};
    bool past_switch = false;
    bool marked = false;
    std::vector<std::byte> bytes;
    Loan loan;
  };

  struct Event {
    Instant when;
    std::uint64_t order;
    Frame* frame;

    bool operator<(const Event& other) const {
      return when != other.when ? when > other.when : order > other.order;
    }
  };

  void carry(NetAddress from, const hw::Fragment& fragment, const Loan& loan, Instant leaves);
  void damage(std::vector<std::byte>& bytes);
  void cross_switch(Frame* frame, Rail& rail, Instant now);
  void recycle(Frame* frame);

  static inline Instant now_{};
  std::mt19937_64 random_;
  std::unordered_map<Ipv4, Rail*> rails_;
  std::priority_queue<Event> events_;
  std::uint64_t event_count_ = 0;
  std::deque<Frame> frames_;
  std::vector<Frame*> spare_;
};

}  // namespace sluice::test
