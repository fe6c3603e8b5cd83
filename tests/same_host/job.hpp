// Processes that each have an endpoint and know each other's addresses, as under a launcher.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <vector>

#include "sluice/sluice.hpp"
#include "tests/support/process.hpp"

namespace sluice::test {

class Job {
  struct Shared {
    std::array<std::optional<Address>, 300> addresses;
    std::atomic<std::size_t> arrivals;
    std::atomic<std::size_t> tally;
  };

 public:
  // Lives in the rank's own process. Making one waits for all the others.
  class Rank {
   public:
    Rank(const Job& job, std::size_t own_number)
        : number(own_number), size(job.size_), shared_(*job.shared_) {
      shared_.addresses.at(number) = endpoint.address();
      barrier();
    }

    Peer peer(std::size_t other) { return endpoint.connect(shared_.addresses.at(other).value()); }

    // Makes no call on the endpoint.
    void barrier() {
      const std::size_t all = (shared_.arrivals++ / size + 1) * size;
      while (shared_.arrivals < all) std::this_thread::sleep_for(std::chrono::microseconds(200) * size);
    }

    void add_to_tally(std::size_t amount) { shared_.tally += amount; }

    const std::size_t number;
    const std::size_t size;
    Endpoint endpoint;

   private:
    Shared& shared_;
  };

  explicit Job(std::size_t size) : size_(size) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { munmap(shared_, sizeof(Shared)); }

  // Starts the next rank. `prepare` runs before it has an endpoint.
  void start(const std::function<void(Rank&)>& body, const std::function<void()>& prepare = {},
             const Launch& launch = {}) {
    const auto live = [&] {
      closefrom(STDERR_FILENO + 1);  // the other ranks' output
      if (prepare) prepare();
      Rank rank(*this, processes_.size());
      body(rank);
    };
    processes_.push_back(Process::fork(live, launch));
  }

  // Starts the remaining ranks, and expects all to succeed.
  void run(const std::function<void(Rank&)>& body, const std::function<void()>& prepare = {},
           const Launch& launch = {}) {
    while (processes_.size() < size_) start(body, prepare, launch);
    for (const Process& process : processes_) {
      const Outcome outcome = process.wait();
      ASSERT_TRUE(outcome.ok()) << "rank " << &process - processes_.data() << ' ' << outcome;
    }
  }

  [[nodiscard]] const Process& operator[](std::size_t number) const { return processes_.at(number); }
  [[nodiscard]] std::size_t tally() const { return shared_->tally; }

 private:
  std::size_t size_;
  Shared* shared_ =
      new (mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Shared{};
  std::vector<Process> processes_;
};

using Rank = Job::Rank;

}  // namespace sluice::test
