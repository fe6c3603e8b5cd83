// Makes address handles. On RoCE the kernel waits for ARP to make one, so there a thread of its own does.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <thread>

#include "hw/verbs/port.hpp"

namespace sluice::hw::verbs {

// The driver's thread owns it, and it outlives the ways that it gives out.
class Resolver {
 public:
  struct Way {
    Way(Port& from, const Location& to) : port(from), peer(to) {}
    Way(const Way&) = delete;
    Way& operator=(const Way&) = delete;
    ~Way();

    Port& port;
    Location peer;
    std::atomic<bool> done{false};
    Owned<ibv_ah, ibv_destroy_ah> handle;  // once it is done; null if there is no way
  };

  Resolver(Port& port, ibv_pd* domain) : port_(port), domain_(domain) {}

  std::shared_ptr<Way> find(const Location& peer);

 private:
  void resolve(Way& way);
  void work(const std::stop_token& stop);

  Port& port_;
  ibv_pd* domain_;
  std::mutex mutex_;
  std::condition_variable_any asked_;
  std::deque<std::weak_ptr<Way>> waiting_;
  std::jthread thread_;  // started at first need
};

}  // namespace sluice::hw::verbs
