// A simulated network with a virtual clock. All that happens in it follows from one seed.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "core/bytes.hpp"
#include "core/time.hpp"
#include "hw/driver.hpp"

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

// One at a time, since the clock is a plain function.
class Network {
 public:
  explicit Network(std::uint64_t seed);

  static Instant now() { return now_; }
  static void advance(Duration step) { now_ += step; }

  std::unique_ptr<hw::Driver> make_rail(NetAddress address, std::uint32_t frame_size);

  [[nodiscard]] Instant next_arrival() const;
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  bool chance(double probability);

  Faults faults;
  Duration delay = 5us;
  std::function<bool(NetAddress from, NetAddress to, std::size_t size)> blocks;  // a cut, or a narrow hop

  // Whether the code that runs now is the network's own.
  static inline bool busy = false;

 private:
  class Rail;

  using Loan = std::shared_ptr<bool>;  // whether it is out; each frame on its way holds it

  struct Frame {
    NetAddress from;
    std::vector<std::byte> bytes;
    Loan loan;
  };

  void carry(NetAddress from, const hw::Fragment& fragment, const Loan& loan);

  static inline Instant now_{};
  std::mt19937_64 random_;
  std::map<Ipv4, std::multimap<Instant, Frame>> inboxes_;
};

}  // namespace sluice::test
