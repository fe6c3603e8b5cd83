#include "mgmt/daemon.hpp"

#include <fcntl.h>
#include <pthread.h>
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

// Returns in a child. The parent exits when a byte is written to the result, or when the child ends.
Fd leave_parent_waiting() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("make a pipe");
  const pid_t child = fork();
  if (child < 0) fail_system("start a background process");
  close(ends[child == 0 ? 0 : 1]);
  if (child == 0) {
    setsid();
    return Fd(ends[1]);
  }
  if (char byte = 0; TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1) _exit(0);
  waitpid(child, nullptr, 0);  // so that its last words come before this exit
  _exit(1);
}

}  // namespace

void run_daemon(const Settings& settings, const Start& start) {
  const Fd parent = start.background ? leave_parent_waiting() : Fd();
  const Fd stop_signal = catch_stop_signals();
  ipc::enable_ring_barriers();
  Service service(settings);
  if (start.takeover) {
    service.take_over();
  } else {
    service.start_afresh();
  }
  if (parent) std::ignore = write(parent.get(), "", 1);
  service.run(stop_signal);
}

}  // namespace sluice::mgmt
