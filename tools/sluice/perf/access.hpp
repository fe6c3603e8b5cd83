// The two ends of the one-sided tests. Operation number n uses slot n % window, at both ends. All atomics
// add 1 to the first slot.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/sluice/perf/exchange.hpp"
#include "tools/sluice/perf/result.hpp"

namespace sluice::perf {

class AccessTrial {
 public:
  AccessTrial(Endpoint& endpoint, Peer listener, const Plan& plan);

  // Returns the latency, if operations went one at a time.
  std::optional<Latency> run(Deadline end);
  // Has the listener check its memory, and takes the counts.
  void finish(Result& result);

 private:
  Latency one_at_a_time(Deadline end);
  void stream(Deadline end);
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
  AccessService(Endpoint& endpoint, Peer client, const Plan& plan);

  Tally run();

 private:
  [[nodiscard]] std::uint64_t await_end_mark();
  [[nodiscard]] std::uint64_t count_wrong(std::uint64_t operations) const;

  Endpoint& endpoint_;
  Peer client_;
  Plan plan_;
  Exchange exchange_;
  Region region_;
};

}  // namespace sluice::perf
