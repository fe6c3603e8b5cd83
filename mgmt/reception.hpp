// Those who call on the daemon's socket: their requests, and the memory and descriptors of the ones who
// attach. The management thread owns it.
#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <deque>
#include <map>
#include <span>
#include <string_view>

#include "core/slot_table.hpp"
#include "ipc/segment.hpp"
#include "ipc/watcher.hpp"
#include "mgmt/status.hpp"
#include "node/mailbox.hpp"
#include "node/orders.hpp"

namespace sluice::mgmt {

class Reception {
 public:
  // Raises the process's limit on descriptors. Throws Error.
  Reception(const ipc::UnixSocket& listener, node::Mailbox<node::Order>& orders, const StatusPage& status,
            ClientCounters& counters);

  // Call `serve` when this is readable, and at `next_deadline`; but not while `busy`, which a report ends.
  [[nodiscard]] bool busy() const;
  [[nodiscard]] int descriptor() const { return sockets_.descriptor(); }
  [[nodiscard]] Instant next_deadline() const;
  void serve(Instant now);

  void handle(const node::report::Attached& report);
  void handle(const node::report::Shared& report);
  void handle(const node::report::Unshared& report);
  void handle(const node::report::Detached& report);

 private:
  // A caller is a client once it has a segment.
  struct Caller {
    ipc::UnixSocket socket;
    ucred credentials{};
    Instant since{};
    ipc::Segment segment;
    ipc::UnixSocket doorbell;
    ipc::UnixSocket clients_doorbell;  // until it has been sent
    std::map<ipc::RegionId, ipc::Segment> regions;
    std::uint64_t regions_made = 0;
    std::size_t shared_bytes = 0;
    Counter channels;
    bool dismissed = false;  // and waiting for the polling thread to let go
  };

  void accept(Instant now);
  void expire(Instant now);
  void hear(node::ClientId id, Caller& caller);
  void grant(node::ClientId id, Caller& caller, const ipc::Request& request, const Fd& memory);
  void attach(node::ClientId id, Caller& caller, const Fd& memory);
  void share(node::ClientId id, Caller& caller, const Fd& memory, std::size_t size);
  [[nodiscard]] std::string describe() const;
  void reply(node::ClientId id, const ipc::Reply& reply, std::string_view text = {},
             std::span<const int> descriptors = {});
  void dismiss(node::ClientId id);
  void unshare(Caller& caller, ipc::RegionId region);

  const ipc::UnixSocket& listener_;
  node::Mailbox<node::Order>& orders_;
  const StatusPage& status_;
  ClientCounters& counters_;
  std::size_t client_limit_;

  ipc::Watcher sockets_;
  SlotTable<node::ClientId, Caller> callers_;
  std::deque<node::ClientId> arrivals_;  // oldest first; some have attached or gone since
  std::size_t attaching_ = 0;
  std::size_t regions_ = 0;
};

}  // namespace sluice::mgmt
