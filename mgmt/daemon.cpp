#include "mgmt/daemon.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "core/error.hpp"
#include "mgmt/service.hpp"

namespace sluice::mgmt {
namespace {

// Before any other thread starts, so that all of them inherit the mask.
Fd catch_stop_signals() {
  std::signal(SIGPIPE, SIG_IGN);  // a log whose reader has gone must not end the daemon
  sigset_t signals{};
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Fd fd(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd) fail_system("catch signals");
  return fd;
}

// Returns in a grandchild, which the service manager has then adopted. The caller's process exits when a byte
// is written to the result, or with a failure when the grandchild ends; so nothing must close it before that.
int leave_parent_waiting() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("make a pipe");
  const auto split = [] {
    const pid_t child = fork();
    if (child < 0) fail_system("start a background process");
    return child;
  };
  if (const pid_t child = split(); child != 0) {
    close(ends[1]);
    waitpid(child, nullptr, 0);
    char byte = 0;
    _exit(TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1 ? 0 : 1);
  }
  close(ends[0]);
  setsid();
  const pid_t middle = getpid();
  if (split() != 0) _exit(0);
  while (getppid() == middle) sched_yield();
  return ends[1];
}

}  // namespace

void run_daemon(const Settings& settings, const Start& start) {
  const int parent = start.background ? leave_parent_waiting() : -1;
  const Fd stop_signal = catch_stop_signals();
  ipc::enable_ring_barriers();
  Service service(settings);
  if (start.takeover) {
    service.take_over();
  } else {
    service.start_afresh();
  }
  if (parent >= 0) std::ignore = write(Fd(parent).get(), "", 1);
  service.run(stop_signal);
}

}  // namespace sluice::mgmt
