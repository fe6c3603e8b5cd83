// The two ends of the one-sided tests. Operation number n uses slot n % window, at both ends. All atomics
// add 1 to the first slot.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/sluice/perf/course.hpp"
#include "tools/sluice/perf/exchange.hpp"

namespace sluice::perf {

class AccessTrial {
 public:
  AccessTrial(const Link& link, const Plan& plan);

  // Returns once the listener has checked its memory.
  void run(Course& course);

 private:
  void one_at_a_time(Course& course);
  void stream(Course& course);
  void finish(Course& course);
  void begin();
  void collect();
  void read(std::uint64_t sequence, std::size_t slot);

  Plan plan_;
  Tally tally_;
  Exchange exchange_;
  Target target_;
  Update add_one_;
  std::vector<std::uint8_t> busy_;  // by slot
  std::size_t next_slot_ = 0;
  std::uint64_t begun_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t wrong_ = 0;
};

class AccessService {
 public:
  AccessService(const Link& link, const Plan& plan);

  Tally run(Course& course);

 private:
  [[nodiscard]] std::uint64_t await_end_mark();
  [[nodiscard]] std::uint64_t count_wrong(std::uint64_t operations) const;

  Link link_;
  Plan plan_;
  Exchange exchange_;
  Region region_;
};

}  // namespace sluice::perf
