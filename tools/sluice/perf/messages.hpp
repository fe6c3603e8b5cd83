// The two ends of the message tests.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tools/sluice/perf/course.hpp"
#include "tools/sluice/perf/exchange.hpp"

namespace sluice::perf {

// The sender.
class Trial {
 public:
  Trial(const Link& link, const Plan& plan);

  // Returns once the receiver has had everything, and has said how much that was.
  void run(Course& course);

 private:
  void ping_pong(Course& course);
  Status round_trip(ConstBuffer ping);
  void offer_pings(Course& course);
  void stream(Course& course);
  void send_up_to(std::uint64_t limit);
  void collect();
  void expect_tally(std::size_t index);

  Plan plan_;
  std::array<Tally, tallies_per_window + 1> tallies_;  // as many as can be on their way
  Exchange exchange_;
  std::vector<std::size_t> free_slots_;
  Tally latest_;
  std::uint64_t sent_ = 0;
  std::uint64_t wrong_echoes_ = 0;
};

// The receiver. Large messages may complete in any order, but they match in the order posted, so each
// receive's context holds the sequence number that it will get, beside its slot.
class Service {
 public:
  Service(const Link& link, const Plan& plan);

  // Tells the sender to start.
  Tally run(Course& course);

 private:
  void expect(std::size_t slot);
  void completed(const Completion& completion);
  bool send_back(Context context, const Buffer& message);
  void tell();

  Filter data_ = data_tag;
  bool echo_;
  bool numbered_;
  std::size_t slots_;
  std::uint64_t messages_per_tally_;
  Exchange exchange_;
  Tally tally_;
  std::uint64_t told_ = 0;
  std::uint64_t next_sequence_ = 0;
  std::uint64_t end_ = UINT64_MAX;  // how many messages came before the end mark
  std::size_t echoes_in_flight_ = 0;
};

}  // namespace sluice::perf
