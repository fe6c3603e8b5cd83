#include "hw/faulty/faulty.hpp"

#include <array>
#include <random>

#include "core/bytes.hpp"
#include "hw/wrapper.hpp"

namespace sluice::hw {
namespace {

// A frame that waits for others to overtake it.
struct Straggler {
  static constexpr std::uint32_t most_overtakers = 8;
  static constexpr Duration patience = std::chrono::microseconds{200};  // in case none come

  enum class State { free, waiting, delivered } state = State::free;
  std::uint32_t overtakers_left = 0;
  Instant deadline;
  Fragment frame;
  std::array<std::byte, max_frame_size> bytes;
};

class Faulty final : public Wrapper {
 public:
  Faulty(std::unique_ptr<Driver> driver, const Faults& faults)
      : Wrapper(std::move(driver)), faults_(faults), random_(faults.seed + info_.queue) {}

  std::span<const Fragment> receive() override {
    arrived_.clear();
    if (stragglers_in_use_ != 0) tend_stragglers();
    for (const Fragment& frame : Wrapper::receive()) admit(frame);
    return arrived_;
  }

  int wait_descriptor() override { return stragglers_in_use_ != 0 ? -1 : Wrapper::wait_descriptor(); }

 private:
  bool happens(double probability) {
    return probability > 0 && std::bernoulli_distribution(probability)(random_);
  }

  void admit(const Fragment& frame) {
    if (happens(faults_.loss)) return;
    if (happens(faults_.corrupt) && frame.size != 0) {
      const std::uint64_t bit = random_() % (std::uint64_t{frame.size} * 8);
      frame.data[bit / 8] ^= std::byte{1} << bit % 8;
    }
    if (happens(faults_.duplicate)) deliver(frame);
    if (!happens(faults_.reorder) || !hold_back(frame)) deliver(frame);
  }

  void deliver(const Fragment& frame) {
    arrived_.push_back(frame);
    if (stragglers_in_use_ == 0) return;
    for (Straggler& each : stragglers_) {
      if (each.state == Straggler::State::waiting && --each.overtakers_left == 0) release(each);
    }
  }

  bool hold_back(const Fragment& frame) {
    const auto overtakers = static_cast<std::uint32_t>(1 + random_() % Straggler::most_overtakers);
    for (Straggler& each : stragglers_) {
      if (each.state != Straggler::State::free || frame.size > each.bytes.size()) continue;
      each.state = Straggler::State::waiting;
      each.overtakers_left = overtakers;
      each.deadline = Clock::now() + Straggler::patience;
      each.frame = frame;
      each.frame.data = each.bytes.data();
      copy_bytes(each.frame.data, frame.data, frame.size);
      ++stragglers_in_use_;
      return true;
    }
    return false;
  }

  void release(Straggler& straggler) {
    straggler.state = Straggler::State::delivered;
    arrived_.push_back(straggler.frame);
  }

  void tend_stragglers() {
    const Instant now = Clock::now();
    for (Straggler& each : stragglers_) {
      if (each.state == Straggler::State::delivered) {
        each.state = Straggler::State::free;
        --stragglers_in_use_;
      } else if (each.state == Straggler::State::waiting && now >= each.deadline) {
        release(each);
      }
    }
  }

  Faults faults_;
  std::mt19937_64 random_;
  std::size_t stragglers_in_use_ = 0;
  std::vector<Fragment> arrived_;
  std::array<Straggler, 32> stragglers_{};
};

}  // namespace

std::unique_ptr<Driver> with_faults(std::unique_ptr<Driver> driver, const Faults& faults) {
  return std::make_unique<Faulty>(std::move(driver), faults);
}

}  // namespace sluice::hw
