// A polling thread's clients, and whose turn it is. That thread owns it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "ipc/watcher.hpp"
#include "node/port_image.hpp"
#include "node/ring_port.hpp"

namespace sluice::node {

// Busy clients are served at every pass. Quiet ones are looked at a few at a time, so the cost of a pass
// does not grow with them.
class Roster {
 public:
  // Each client's doorbell joins `doorbells`, with its id as the key.
  Roster(dataplane::Engine& engine, Mailbox<Report>& reports, ipc::Watcher& doorbells)
      : engine_(engine), reports_(reports), doorbells_(doorbells) {}

  // These answer with reports. A client that has been detached already is ignored.
  void attach(const order::Attach& order);
  void share(const order::Share& order);
  void detach(ClientId client);
  void detach_all();

  // As Engine::apply.
  void apply(const dataplane::Decision& decision, Instant now);

  // Whether a client has been detached since the last call.
  [[nodiscard]] bool take_departures() { return std::exchange(departures_, false); }
  void answer_doorbell(ClientId client);

  // Each returns the work done.
  std::size_t serve();        // the busy clients, and a few others
  std::size_t serve_quiet();  // all the others
  std::size_t settle();       // those that the engine has had news for

  // Whether `settle` has found new events for a client, since the last call.
  [[nodiscard]] bool take_news() { return std::exchange(news_, false); }

  // False if any client has work now.
  [[nodiscard]] bool prepare_sleep();

  // Settles every client, and detaches those that are over. Once that finds no work, they can be saved.
  std::size_t settle_all();
  // These two take in the engine. The second throws Error.
  [[nodiscard]] PollerImage save() const;
  void restore(const PollerImage& image, const Tenants& tenants, const Users& users, Instant now);

 private:
  // A client that has gone counts against its user until what it sent has been delivered.
  struct Departed {
    dataplane::PortId port{};
    Charge charge;
  };

  struct Seat {
    std::unique_ptr<RingPort> port;
    std::uint64_t last_work = 0;  // the pass
  };

  std::size_t serve_quiet(std::size_t most);
  std::size_t serve(Seat& seat);
  void promote(std::size_t index);
  void swap_seats(std::size_t first, std::size_t second);
  void detach_those_over();
  RingPort& add_seat(std::unique_ptr<RingPort> port);
  void release_departed(std::size_t most);

  dataplane::Engine& engine_;
  Mailbox<Report>& reports_;
  ipc::Watcher& doorbells_;

  Attempts attempts_;
  std::vector<Seat> seats_;  // the busy ones first
  std::size_t busy_ = 0;
  std::size_t next_quiet_ = 0;
  std::uint64_t pass_ = 0;
  absl::flat_hash_map<ClientId, std::size_t> seat_of_;
  std::vector<RingPort*> stirred_;
  std::vector<ClientId> over_;
  std::deque<Departed> departed_;
  bool news_ = false;
  bool departures_ = false;
};

}  // namespace sluice::node
