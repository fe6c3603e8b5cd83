// Starting threads inside other people's programs.
#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace sluice {

// Blocks signals in this thread while it lives. Threads started meanwhile keep that mask, and so never take
// a signal that the application waits for.
class SignalsBlocked {
 public:
  SignalsBlocked(std::initializer_list<int> except = {}) {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int signal : except) sigdelset(&blocked, signal);
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace sluice
