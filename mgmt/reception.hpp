// Those who call on the daemon's socket: their requests, and the memory and descriptors of the ones who
// attach. The management thread owns it.
#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <deque>
#include <map>
#include <set>
#include <span>
#include <string_view>

#include "core/slot_table.hpp"
#include "ipc/segment.hpp"
#include "ipc/watcher.hpp"
#include "mgmt/accounts.hpp"
#include "mgmt/capture.hpp"
#include "mgmt/crew.hpp"
#include "mgmt/janitor.hpp"
#include "mgmt/status.hpp"

namespace sluice::mgmt {

class Reception {
 public:
  // Throws Error.
  Reception(const ipc::UnixSocket& listener, Crew& crew, Accounts& accounts, Capture& capture,
            const StatusPage& status);

  // Call `serve` when this is readable, and at `next_deadline`; but not while `busy`, which a report ends.
  [[nodiscard]] bool busy() const;
  [[nodiscard]] int descriptor() const { return sockets_.descriptor(); }
  [[nodiscard]] Instant next_deadline() const;
  void serve(Instant now);
  // Call this before every wait, even while `busy`, and again by the time that it returns.
  Instant tend(Instant now);
  // Before it is destroyed, so that nothing which callers have sent holds up the exit.
  void leave_to_exit() const;

  // A caller that has been allowed to take over. `expect_successor` says whether another may ask.
  ipc::UnixSocket take_successor() { return std::move(successor_); }
  void expect_successor(bool expected) { successor_expected_ = expected; }

  // Ends a capture, which cannot be handed over.
  void prepare_hand_over();
  // When no order or report is under way. The descriptors stay the callers'.
  void save(Estate& estate, std::vector<int>& descriptors) const;
  // Before the first `serve`. Throws Error.
  void restore(const Estate& estate, std::span<Fd> descriptors);
  // What a new crew needs to serve the clients.
  node::Tenants tenants();

  void handle(const node::report::Attached& report);
  void handle(const node::report::Shared& report);
  void handle(const node::report::Unshared& report);
  void handle(const node::report::Detached& report);
  void handle(const node::report::Surveyed& report);

 private:
  // A caller is a client once it has a segment.
  struct Caller {
    ipc::UnixSocket socket;
    ucred credentials{};
    Instant since{};
    EngineIndex core = 0;
    ipc::Segment segment;
    ipc::UnixSocket doorbell;
    ipc::UnixSocket clients_doorbell;  // until it has been sent
    std::map<ipc::RegionId, ipc::Segment> regions;
    std::uint64_t regions_made = 0;
    std::size_t shared_bytes = 0;
    std::string status;      // while it is being read
    bool dismissed = false;  // and waiting for the polling thread to let go
    node::UserUsage* user_usage = nullptr;
    node::ClientUsage usage;
  };

  void accept(Instant now);
  void expire(Instant now);
  void make_room();
  void hear(node::ClientId id, Caller& caller);
  void grant(node::ClientId id, Caller& caller, const ipc::Request& request, Fd& memory);
  void attach(node::ClientId id, Caller& caller, Fd& memory);
  void share(node::ClientId id, Caller& caller, Fd& memory, std::size_t size);
  void send_status(node::ClientId id, const Caller& caller, std::size_t offset);
  void survey_for(node::ClientId id);
  void admit_successor(node::ClientId id, Caller& caller, const ipc::Request& request);
  void add_region(Caller& caller, ipc::RegionId region, Fd&& memory, std::size_t size);
  void start_capture(node::ClientId id, const Caller& caller);
  [[nodiscard]] std::string describe() const;
  void reply(node::ClientId id, ipc::Reply reply, std::string_view text = {},
             std::span<const int> descriptors = {});
  void dismiss(node::ClientId id);
  void remove(node::ClientId id);
  void unshare(Caller& caller, ipc::RegionId region);

  const ipc::UnixSocket& listener_;
  Crew& crew_;
  Accounts& accounts_;
  Capture& capture_;
  const StatusPage& status_;

  Janitor janitor_;
  ipc::Watcher sockets_;
  SlotTable<node::ClientId, Caller> callers_;
  std::deque<node::ClientId> arrivals_;  // oldest first; some have attached or gone since
  std::set<node::ClientId> on_hold_;     // not watched, until the janitor has caught up with their users
  node::ClientId capturing_{};
  std::size_t attaching_ = 0;
  std::set<node::ClientId> awaiting_status_;
  std::vector<std::vector<dataplane::PathReport>> paths_;  // by core; theirs until they have reported
  std::size_t surveys_out_ = 0;
  ipc::UnixSocket successor_;
  bool successor_expected_ = true;
};

}  // namespace sluice::mgmt
