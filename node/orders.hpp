// What a daemon's management thread and its polling thread say to each other. The management thread owns
// every mapping and descriptor named here, and keeps it until a report says that it is no longer used.
#pragma once

#include <cstdint>
#include <variant>

#include "dataplane/engine.hpp"
#include "ipc/daemon_protocol.hpp"
#include "ipc/unix_socket.hpp"
#include "node/usage.hpp"

namespace sluice::node {

// A SlotTable id of the management thread's.
enum class ClientId : std::uint64_t {};

namespace order {

struct Attach {
  ClientId client{};
  EndpointId endpoint{};
  Secret secret{};
  std::byte* segment = nullptr;
  const ipc::UnixSocket* doorbell = nullptr;
  ClientUsage* usage = nullptr;
  UserUsage* user = nullptr;
};

struct Share {
  ClientId client{};
  ipc::RegionId region{};
  MutableBytes bytes;
};

// The client has gone.
struct Detach {
  ClientId client{};
};

// Fill this in, and report Surveyed.
struct Survey {
  std::vector<dataplane::PathReport>* paths = nullptr;
};

// Detach everyone, deliver what they sent, drop the connections, and report Drained.
struct Drain {};

// Return from Poller::run.
struct Exit {};

}  // namespace order

namespace report {

struct Attached {
  ClientId client{};
  Locator locator;
};

struct Shared {
  ClientId client{};
  ipc::RegionId region{};
};

struct Unshared {
  ClientId client{};
  ipc::RegionId region{};
};

// The last report about a client.
struct Detached {
  ClientId client{};
  const char* offence = nullptr;  // a literal, if it was evicted
};

struct Surveyed {};

struct Drained {};

}  // namespace report

using Order = std::variant<dataplane::Decision, order::Attach, order::Share, order::Detach, order::Survey,
                           order::Drain, order::Exit>;
using Report = std::variant<dataplane::Question, report::Attached, report::Shared, report::Unshared,
                            report::Detached, report::Surveyed, report::Drained>;

}  // namespace sluice::node
