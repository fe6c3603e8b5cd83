// Random one-sided operations from several origins on one region, with what a plain array says of them.
#pragma once

#include <cstdint>
#include <deque>
#include <random>
#include <sluice/one_sided.hpp>
#include <sluice/status.hpp>
#include <vector>

namespace sluice::test {

// Each origin has an area of its own, where it uses a fence only if two operations would otherwise race.
// All of them add to one counter.
class Model {
 public:
  struct Planned {
    Completion::Kind kind{};
    Target target;  // but for the peer and the key
    AccessOptions options;
    Update update;  // a put's bytes are its operand, and a get's its result
    Errc error = Errc::ok;
    bool counts = false;  // it adds one to the counter

    std::vector<Extent> extents;
    std::vector<iovec> pieces;
    std::vector<std::byte> local;
    std::vector<std::byte> compare;
    std::vector<std::byte> result;
    std::vector<std::byte> expected;  // in `result`, at the end
  };

  static constexpr std::size_t area_size = 512 << 10;

  Model(std::uint64_t seed, std::size_t origins, std::size_t operations);

  [[nodiscard]] std::size_t region_size() const { return memory_.size(); }
  std::deque<Planned>& plan(std::size_t origin) { return plans_[origin]; }
  // The tags of the notices that an origin's operations send, in order.
  [[nodiscard]] std::vector<Tag> notices(std::size_t origin) const;

  // Once all have completed.
  void verify(const std::byte* region) const;

 private:
  struct Unfenced {
    std::uint64_t low;
    std::uint64_t high;
    Completion::Kind kind;
  };

  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  std::vector<std::byte> noise(std::size_t size);
  void add(std::size_t origin);
  // Returns the offset of each byte.
  std::vector<std::uint64_t> place(Planned& planned, std::size_t origin, std::size_t unit);
  Buffer scatter(Planned& planned, std::vector<std::byte>& bytes, std::size_t size,
                 std::vector<std::size_t>& places);
  void transfer(Planned& planned, const std::vector<std::uint64_t>& offsets);
  void accumulate(Planned& planned, const std::vector<std::uint64_t>& offsets);

  std::mt19937_64 random_;
  std::vector<std::byte> memory_;
  std::vector<std::deque<Planned>> plans_;
  std::vector<Unfenced> unfenced_;
  std::uint64_t counted_ = 0;
};

}  // namespace sluice::test
