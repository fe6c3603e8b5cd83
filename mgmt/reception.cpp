#include "mgmt/reception.hpp"

#include <sys/resource.h>

#include <filesystem>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::mgmt {
namespace {

using node::ClientId;

constexpr std::uint64_t listener_key = 0;  // never a caller's id

constexpr std::size_t most_clients = 1024;
// Callers that have not attached. The oldest makes way, so silent ones cannot keep others out.
constexpr std::size_t most_visitors = 192;
// Clients that the polling thread has yet to admit. Each holds one more descriptor meanwhile.
constexpr std::size_t most_attaching = 32;
constexpr std::chrono::seconds longest_visit{60};
// Half of the kernel's usual limit on a process's mappings.
constexpr std::size_t most_regions = 32768;

// How many clients there are descriptors for, so that accepting never fails for want of one.
std::size_t raise_descriptor_limit() {
  constexpr std::size_t per_client = 2;
  constexpr std::size_t spare = 64;  // for scrapes, and for descriptors that arrive with a request
  std::error_code unreadable;
  const auto in_use = std::distance(std::filesystem::directory_iterator("/proc/self/fd", unreadable), {});
  const std::size_t others = in_use + most_visitors + most_attaching + ipc::Watcher::most_ready + spare;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur < others + per_client) {
    fail(Errc::limit_exceeded, "{} descriptors are too few; raise `ulimit -n` to {}", limit.rlim_cur,
         others + per_client * most_clients);
  }
  return std::min<std::size_t>(most_clients, (limit.rlim_cur - others) / per_client);
}

}  // namespace

Reception::Reception(const ipc::UnixSocket& listener, node::Mailbox<node::Order>& orders,
                     const StatusPage& status, ClientCounters& counters)
    : listener_(listener),
      orders_(orders),
      status_(status),
      counters_(counters),
      client_limit_(raise_descriptor_limit()) {
  if (!sockets_.add(listener.descriptor(), listener_key)) fail_system("watch the daemon's socket");
}

bool Reception::busy() const { return attaching_ >= most_attaching; }

Instant Reception::next_deadline() const {
  const Caller* const oldest = arrivals_.empty() ? nullptr : callers_.find(arrivals_.front());
  return oldest == nullptr ? never : oldest->since + longest_visit;
}

void Reception::serve(Instant now) {
  for (const epoll_event& ready : sockets_.wait({})) {
    const ClientId id{ready.data.u64};
    if (ready.data.u64 == listener_key) {
      accept(now);
    } else if (Caller* const caller = callers_.find(id); caller != nullptr && !caller->dismissed) {
      hear(id, *caller);
    }
  }
  expire(now);
}

// One at a time, so that a crowd's first arrivals are heard before its last push them out.
void Reception::accept(Instant now) {
  ipc::UnixSocket socket = listener_.accept();
  const std::optional<ucred> credentials = socket.peer();
  if (!credentials) return;
  const auto [id, caller] = callers_.emplace(std::move(socket), *credentials, now);
  if (sockets_.add(caller.socket.descriptor(), raw(id))) {
    arrivals_.push_back(id);
  } else {
    callers_.erase(id);
  }
}

void Reception::expire(Instant now) {
  std::erase_if(arrivals_, [&](ClientId id) {
    const Caller* const caller = callers_.find(id);
    return caller == nullptr || caller->segment;
  });
  for (; arrivals_.size() > most_visitors || next_deadline() <= now; arrivals_.pop_front()) {
    dismiss(arrivals_.front());
  }
}

void Reception::hear(ClientId id, Caller& caller) {
  std::array<std::byte, 256> buffer{};  // room for another version's request
  const ipc::Received received = caller.socket.receive(buffer);
  if (received.result == ipc::Io::again) return;
  Bytes bytes = Bytes(buffer).first(received.size);
  ipc::Request request;
  if (received.result != ipc::Io::done || !take(bytes, request)) {
    dismiss(id);
    return;
  }
  try {
    grant(id, caller, request, received.descriptors[0]);
  } catch (const Error& error) {
    reply(id, {.error = error.code()}, error.what());
  }
}

void Reception::grant(ClientId id, Caller& caller, const ipc::Request& request, const Fd& memory) {
  if (request.version != ipc::daemon_protocol_version) {
    fail(Errc::protocol_violation,
         "it speaks version {} of the client protocol, not {}; use the library of {}",
         ipc::daemon_protocol_version, request.version, "Sluice " SLUICE_VERSION);
  }
  if (request.kind == ipc::Request::Kind::status) {
    reply(id, {}, describe());
  } else if (request.kind == ipc::Request::Kind::attach && !caller.segment) {
    attach(id, caller, memory);
  } else if (request.kind == ipc::Request::Kind::share && caller.segment) {
    share(id, caller, memory, request.size);
  } else {
    fail(Errc::protocol_violation, "the request is unknown or out of turn");
  }
}

void Reception::attach(ClientId id, Caller& caller, const Fd& memory) {
  if (counters_.clients.get() >= client_limit_) {
    fail(Errc::limit_exceeded, "it has {} clients, which is its limit; close some endpoints{}", client_limit_,
         client_limit_ < most_clients ? ", or raise its `ulimit -n`" : "");
  }
  ipc::Segment segment = ipc::Segment::adopt(memory, ipc::client_segment::size);
  std::tie(caller.doorbell, caller.clients_doorbell) = ipc::UnixSocket::pair();
  caller.segment = std::move(segment);
  counters_.clients.add();
  counters_.attaches.add();
  ++attaching_;
  orders_.post(node::order::Attach{id, EndpointId{random_id()}, random_secret(), caller.segment.data(),
                                   &caller.doorbell, &caller.channels});
}

void Reception::share(ClientId id, Caller& caller, const Fd& memory, std::size_t size) {
  if (caller.regions.size() == ipc::client_limit::regions || regions_ == most_regions ||
      size > ipc::client_limit::region_bytes - caller.shared_bytes) {
    fail(Errc::limit_exceeded, "its limit on shared memory is reached; allocate fewer and larger blocks");
  }
  const ipc::RegionId region{++caller.regions_made};
  const auto entry = caller.regions.emplace(region, ipc::Segment::adopt(memory, size)).first;
  ++regions_;
  caller.shared_bytes += size;
  counters_.shared_bytes.add(size);
  orders_.post(node::order::Share{id, region, entry->second.bytes()});
}

std::string Reception::describe() const {
  std::vector<ClientStatus> clients;
  callers_.for_each([&](ClientId, const Caller& caller) {
    if (!caller.segment) return;
    clients.push_back({caller.credentials.pid, caller.credentials.uid, caller.since, caller.channels.get(),
                       caller.shared_bytes});
  });
  return status_.to_json(clients);
}

// A caller that has left earlier replies unread is not waited for.
void Reception::reply(ClientId id, const ipc::Reply& reply, std::string_view text,
                      std::span<const int> descriptors) {
  std::vector<std::byte> message(sizeof reply + text.size());
  copy_bytes(store(message.data(), reply), reinterpret_cast<const std::byte*>(text.data()), text.size());
  if (callers_[id].socket.send(message, descriptors) != ipc::Io::done) dismiss(id);
}

void Reception::dismiss(ClientId id) {
  Caller& caller = callers_[id];
  if (std::exchange(caller.dismissed, true)) return;
  sockets_.remove(caller.socket.descriptor());
  if (caller.segment) {
    orders_.post(node::order::Detach{id});
  } else {
    callers_.erase(id);
  }
}

void Reception::handle(const node::report::Attached& report) {
  Caller& caller = callers_[report.client];
  log::debug("process {} of user {} attached", caller.credentials.pid, caller.credentials.uid);
  const ipc::UnixSocket doorbell = std::move(caller.clients_doorbell);
  --attaching_;
  const int descriptor = doorbell.descriptor();
  reply(report.client, {.locator = report.locator}, status_.readings.rails.front().info->driver,
        {&descriptor, 1});
}

void Reception::handle(const node::report::Shared& report) {
  reply(report.client, {.region = report.region});
}

void Reception::handle(const node::report::Unshared& report) {
  unshare(callers_[report.client], report.region);
}

void Reception::unshare(Caller& caller, ipc::RegionId region) {
  const std::size_t size = caller.regions.extract(region).mapped().size();
  --regions_;
  caller.shared_bytes -= size;
  counters_.shared_bytes.subtract(size);
}

// Only now does the client see the daemon hang up, which promises that its memory is left alone.
void Reception::handle(const node::report::Detached& report) {
  Caller& caller = callers_[report.client];
  if (report.offence != nullptr) {
    counters_.evictions.add();
    log::warn("detached process {} of user {}, which {}", caller.credentials.pid, caller.credentials.uid,
              report.offence);
  } else {
    log::debug("process {} detached", caller.credentials.pid);
  }
  if (caller.clients_doorbell) --attaching_;
  while (!caller.regions.empty()) unshare(caller, caller.regions.begin()->first);
  if (!caller.dismissed) sockets_.remove(caller.socket.descriptor());
  counters_.clients.subtract();
  callers_.erase(report.client);
}

}  // namespace sluice::mgmt
