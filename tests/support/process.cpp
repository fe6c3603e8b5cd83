#include "tests/support/process.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "core/error.hpp"
#include "tests/support/files.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

// A file rather than a pipe, so that a child never blocks on its output.
int open_capture() {
  const int fd = memfd_create("output", MFD_CLOEXEC);
  if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND) != 0) fail_system("capture a child's output");
  return fd;
}

std::string captured(const Fd& capture) { return read_file(fmt::format("/proc/self/fd/{}", capture.get())); }

// NOLINTBEGIN(concurrency-mt-unsafe): a new child has one thread
void set_environment(const Launch& launch) {
  std::vector<std::string> inherited;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("SLUICE_")) inherited.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : inherited) unsetenv(name.c_str());
  setenv("SLUICE_CONFIG", "/dev/null", 1);
  if (launch.host == nullptr && !launch.environment.contains("SLUICE_SOCKET")) {
    setenv("SLUICE_RAILS", "udp:lo", 1);
  }
  for (const auto& [name, value] : launch.environment) setenv(name.c_str(), value.c_str(), 1);
}
// NOLINTEND(concurrency-mt-unsafe)

int failures_so_far() {
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  if (test == nullptr) return 0;
  int failures = 0;
  for (int part = 0; part < test->result()->total_part_count(); ++part) {
    if (test->result()->GetTestPartResult(part).failed()) ++failures;
  }
  return failures;
}

[[noreturn]] void live_as_child(const std::function<void()>& body, const Launch& launch) {
  const int inherited_failures = failures_so_far();
  bool passed = false;
  try {
    if (launch.host != nullptr) launch.host->adopt_process();
    set_environment(launch);
    body();
    passed = failures_so_far() == inherited_failures;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
  } catch (...) {
    std::cerr << "an exception of unknown type\n";
  }
  std::fflush(nullptr);
  _exit(passed ? 0 : 1);
}

void become(const Command& command) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(command.at(0).c_str(), words.data());
  fail_system("run " + command[0]);
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  if (outcome.timed_out) stream << "timed out; ";
  if (outcome.signal != 0) {
    stream << "ended by signal " << outcome.signal;
  } else {
    stream << "exited with " << outcome.exit_code;
  }
  return stream << "\n--- standard output\n" << outcome.out << "--- standard error\n" << outcome.err;
}

Process::Process(const Command& command, const Launch& launch)
    : Process(fork([&] { become(command); }, launch)) {}

Process Process::fork(const std::function<void()>& body, const Launch& launch) {
  // Bare until after the fork, which would void an Fd.
  const int out = open_capture();
  const int err = open_capture();
  const pid_t parent = getpid();
  std::fflush(nullptr);
  const pid_t pid = ::fork();
  if (pid == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    live_as_child(body, launch);
  }
  Process process;
  process.out_ = Fd(out);
  process.err_ = Fd(err);
  if (pid < 0) fail_system("fork");
  setpgid(pid, pid);  // on both sides, since either may run first
  process.pid_ = pid;
  return process;
}

Process::Process(Process&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)), out_(std::move(other.out_)), err_(std::move(other.err_)) {}

Process::~Process() {
  if (pid_ == 0) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);  // it may have left the group
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Process::signal(int number) const {
  if (pid_ != 0) kill(pid_, number);
}

std::string Process::out() const { return captured(out_); }

std::string Process::err() const { return captured(err_); }

bool Process::wait_for_output(std::string_view text, std::chrono::milliseconds limit) const {
  const auto appeared = [&] { return (out() + '\0' + err()).find(text) != std::string::npos; };
  return eventually([&] { return appeared() || !running(); }, limit) && appeared();
}

std::optional<siginfo_t> Process::ending() const {
  siginfo_t info{};
  if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) fail_system("wait for a child");
  if (info.si_pid == 0) return std::nullopt;
  return info;
}

Outcome Process::wait(std::chrono::milliseconds limit) const {
  const auto ended = [&] { return !running(); };
  Outcome outcome;
  outcome.timed_out = !eventually(ended, limit);
  if (outcome.timed_out) signal(SIGKILL);
  if (eventually(ended)) {
    const siginfo_t info = ending().value();
    (info.si_code == CLD_EXITED ? outcome.exit_code : outcome.signal) = info.si_status;
  }
  outcome.out = out();
  outcome.err = err();
  return outcome;
}

Outcome Process::stop(int number) const {
  signal(number);
  return wait();
}

}  // namespace sluice::test
