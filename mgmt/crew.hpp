// A daemon's polling threads, with their rails and their handshakers. The management thread owns it.
#pragma once

#include <poll.h>

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "dataplane/handshaker.hpp"
#include "hw/topology.hpp"
#include "mgmt/accounts.hpp"
#include "mgmt/estate.hpp"
#include "node/poller.hpp"

namespace sluice::mgmt {

class Crew {
 public:
  struct Post {
    hw::Core cpu = 0;
    dataplane::EngineConfig config;
  };

  struct Member {
    Member(const Post& post, std::span<hw::Driver* const> rails, node::Station* crossbar_part, bool spins)
        : cpu(post.cpu),
          incarnation(post.config.incarnation),
          station(crossbar_part),
          poller(post.config, rails, station, spins),
          handshaker(post.config, rails) {}

    hw::Core cpu;
    Incarnation incarnation;
    node::Station* station;  // null if it is the only one
    node::Poller poller;
    dataplane::Handshaker handshaker;
    std::thread thread;
  };

  // Hears every report but the engines' questions.
  using Listener = std::function<void(const node::Report&)>;

  // Member N polls each rail's queue N, where there is one.
  Crew(std::vector<hw::Queues> rails, std::span<const Post> posts, bool spins);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  Crew(Crew&&) = delete;
  Crew& operator=(Crew&&) = delete;
  ~Crew() { stop(); }

  [[nodiscard]] const std::vector<hw::Queues>& rails() const { return rails_; }
  [[nodiscard]] const std::deque<Member>& members() const { return members_; }
  [[nodiscard]] std::deque<Member>& members() { return members_; }

  void start();
  // Returns once the threads have ended. Until `start`, their pollers belong to the caller.
  void stop();
  // After `stop`: carries orders and reports back and forth until there are none.
  void catch_up(const Listener& listener);

  // After `catch_up`.
  [[nodiscard]] std::vector<CoreImage> save() const;
  // Before the first `start`. Throws Error.
  void restore(std::span<const CoreImage> images, const node::Tenants& tenants, Accounts& accounts);

  // It leaves at the next `exchange`.
  void post(EngineIndex member, const node::Order& order) { members_[member].poller.orders().post(order); }
  // Some thread is behind with its orders, so nothing new should be taken on.
  [[nodiscard]] bool backed_up() const;

  // Takes reports, runs the handshakers, and sends orders. Returns when to call it again at the latest.
  Instant exchange(Instant now, const Listener& listener);
  // Adds the descriptors that call for it sooner.
  void add_waits(std::vector<pollfd>& waits);

 private:
  std::size_t take_reports(EngineIndex index, Instant now, const Listener& listener);
  void send_orders();

  std::vector<hw::Queues> rails_;
  std::optional<node::Crossbar> crossbar_;
  std::deque<Member> members_;
};

}  // namespace sluice::mgmt
