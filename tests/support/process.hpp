// Child processes. Each belongs to the thread that started it, and is killed when that thread ends.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fd.hpp"
#include "tests/support/wait.hpp"

namespace sluice::test {

class Host;

using Command = std::vector<std::string>;  // the program is looked for on PATH

struct Launch {
  // Added to the test's own, from which SLUICE_* is first removed. Without a host, SLUICE_SOCKET or
  // SLUICE_RAILS, the child gets SLUICE_RAILS=udp:lo, so that no test uses the machine's real network.
  std::map<std::string, std::string> environment;
  const Host* host = nullptr;  // the network namespace to run in
};

struct Outcome {
  int exit_code = -1;      // -1 after a signal
  int signal = 0;          // that ended it
  bool timed_out = false;  // and was therefore killed
  std::string out;
  std::string err;

  [[nodiscard]] bool ok() const { return exit_code == 0; }
};

// For EXPECT_TRUE(outcome.ok()) << outcome.
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// Destroying it kills the child and the rest of its process group. Standard input is empty.
class Process {
 public:
  explicit Process(const Command& command, const Launch& launch = {});

  // Runs `body` in a fork, which exits with 1 if that throws or fails an EXPECT or ASSERT, and else with 0.
  // Every Fd of the parent is void there, like the endpoints that own them.
  static Process fork(const std::function<void()>& body, const Launch& launch = {});

  Process(Process&& other) noexcept;
  Process& operator=(Process&&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool running() const { return !ending(); }
  void signal(int number) const;

  // What it has written so far.
  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;
  // Whether `text` appeared on either stream before the child ended or `limit` passed.
  [[nodiscard]] bool wait_for_output(std::string_view text, std::chrono::milliseconds limit = patience) const;

  // Kills a child that is still running at `limit`. Both may be asked again.
  Outcome wait(std::chrono::milliseconds limit = patience) const;
  Outcome stop(int number = SIGTERM) const;

 private:
  Process() = default;

  [[nodiscard]] std::optional<siginfo_t> ending() const;

  pid_t pid_ = 0;  // reaped only by the destructor, so that it never comes to mean another process
  Fd out_;
  Fd err_;
};

inline Outcome run(const Command& command, const Launch& launch = {},
                   std::chrono::milliseconds limit = patience) {
  return Process(command, launch).wait(limit);
}

}  // namespace sluice::test
