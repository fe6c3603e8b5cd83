#include "mgmt/reception.hpp"

#include <algorithm>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::mgmt {
namespace {

using node::ClientId;

constexpr std::uint64_t listener_key = 0;  // never a caller's id

constexpr std::chrono::seconds longest_visit{60};

}  // namespace

Reception::Reception(const ipc::UnixSocket& listener, Crew& crew, Accounts& accounts, Capture& capture,
                     const StatusPage& status)
    : listener_(listener), crew_(crew), accounts_(accounts), capture_(capture), status_(status) {
  if (!sockets_.add(listener.descriptor(), listener_key)) fail_system("watch the daemon's socket");
}

bool Reception::busy() const { return attaching_ >= accounts_.most_attaching() || janitor_.behind(); }

Instant Reception::next_deadline() const {
  const Caller* const oldest = arrivals_.empty() ? nullptr : callers_.find(arrivals_.front());
  return oldest == nullptr ? never : oldest->since + longest_visit;
}

void Reception::serve(Instant now) {
  for (const epoll_event& ready : sockets_.wait({})) {
    if (busy()) break;
    const ClientId id{ready.data.u64};
    if (ready.data.u64 == listener_key) {
      accept(now);
    } else if (Caller* const caller = callers_.find(id); caller != nullptr && !caller->dismissed) {
      hear(id, *caller);
    }
  }
  expire(now);
}

Instant Reception::tend(Instant now) {
  const Instant again = janitor_.tend(now);
  std::erase_if(on_hold_, [&](ClientId id) {
    const Caller* const caller = callers_.find(id);
    if (caller == nullptr || caller->dismissed) return true;
    return !janitor_.behind(caller->credentials.uid) && sockets_.add(caller->socket.descriptor(), raw(id));
  });
  return again;
}

void Reception::leave_to_exit() const {
  listener_.leave_to_exit();
  for (const ClientId id : arrivals_) {
    if (const Caller* const caller = callers_.find(id)) caller->socket.leave_to_exit();
  }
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
    remove(id);
  }
}

void Reception::expire(Instant now) {
  std::erase_if(arrivals_, [&](ClientId id) {
    const Caller* const caller = callers_.find(id);
    return caller == nullptr || caller->segment || id == capturing_;
  });
  for (; next_deadline() <= now; arrivals_.pop_front()) dismiss(arrivals_.front());
  while (arrivals_.size() > accounts_.most_visitors()) make_room();
}

// The user with the most visitors loses its oldest, so one user's crowd cannot push out another's caller.
void Reception::make_room() {
  std::map<uid_t, std::size_t> visitors;
  for (const ClientId id : arrivals_) ++visitors[callers_[id].credentials.uid];
  const auto oldest = std::ranges::max_element(
      arrivals_, {}, [&](ClientId id) { return visitors[callers_[id].credentials.uid]; });
  dismiss(*oldest);
  arrivals_.erase(oldest);
}

// The message stays queued until its descriptors are all in hand, so this thread never has the last copy of
// one.
void Reception::hear(ClientId id, Caller& caller) {
  const uid_t user = caller.credentials.uid;
  if (janitor_.behind(user) && caller.socket.descriptors_are_next()) {
    sockets_.remove(caller.socket.descriptor());
    on_hold_.insert(id);
    return;
  }
  std::array<std::byte, 256> buffer{};  // room for another version's request
  ipc::Received received = caller.socket.peek(buffer);
  if (received.result == ipc::Io::again) return;
  Bytes bytes = Bytes(buffer).first(received.size);
  if (ipc::Request request; received.result == ipc::Io::done && take(bytes, request)) {
    caller.socket.skip();
    try {
      grant(id, caller, request, received.descriptors[0]);
    } catch (const Error& error) {
      reply(id, {.error = error.code()}, error.what());
    }
  } else {
    dismiss(id);
  }
  for (Fd& unwanted : received.descriptors) janitor_.discard(user, std::move(unwanted));
}

void Reception::grant(ClientId id, Caller& caller, const ipc::Request& request, Fd& memory) {
  if (request.kind == ipc::Request::Kind::takeover && !caller.segment && id != capturing_) {
    return admit_successor(id, caller, request);
  }
  if (request.version != ipc::daemon_protocol_version) {
    fail(Errc::protocol_violation,
         "it speaks version {} of the client protocol, not {}; use the library of {}",
         ipc::daemon_protocol_version, request.version, "Sluice " SLUICE_VERSION);
  }
  if (request.kind == ipc::Request::Kind::status && !caller.segment) {
    request.size == 0 ? survey_for(id) : send_status(id, caller, request.size);
  } else if (request.kind == ipc::Request::Kind::attach && !caller.segment) {
    attach(id, caller, memory);
  } else if (request.kind == ipc::Request::Kind::share && caller.segment) {
    share(id, caller, memory, request.size);
  } else if (request.kind == ipc::Request::Kind::capture && !caller.segment) {
    start_capture(id, caller);
  } else {
    fail(Errc::protocol_violation, "the request is unknown or out of turn");
  }
}

void Reception::attach(ClientId id, Caller& caller, Fd& memory) {
  const uid_t user = caller.credentials.uid;
  accounts_.check_client(user, janitor_.backlog());
  auto doorbell = ipc::UnixSocket::pair();
  caller.segment = ipc::Segment::keep(std::move(memory), ipc::client_segment::size);
  std::tie(caller.doorbell, caller.clients_doorbell) = std::move(doorbell);
  caller.status = std::string();
  caller.core = accounts_.choose_core(user);
  caller.user_usage = &accounts_.add_client(user, caller.core);
  accounts_.counters().attaches.add();
  ++attaching_;
  crew_.post(caller.core,
             node::order::Attach{id, EndpointId{random_id()}, random_secret(), caller.segment.data(),
                                 &caller.doorbell, &caller.usage, caller.user_usage});
}

void Reception::share(ClientId id, Caller& caller, Fd& memory, std::size_t size) {
  if (caller.regions.size() == ipc::client_limit::regions ||
      size > ipc::client_limit::region_bytes - caller.shared_bytes) {
    fail(Errc::limit_exceeded, "its limit on shared memory is reached; allocate fewer and larger blocks");
  }
  accounts_.check_region(caller.credentials.uid, size, janitor_.backlog());
  const ipc::RegionId region{++caller.regions_made};
  add_region(caller, region, std::move(memory), size);
  crew_.post(caller.core, node::order::Share{id, region, caller.regions.at(region).bytes()});
}

void Reception::add_region(Caller& caller, ipc::RegionId region, Fd&& memory, std::size_t size) {
  caller.regions.emplace(region, ipc::Segment::keep(std::move(memory), size));
  caller.shared_bytes += size;
  accounts_.add_region(caller.credentials.uid, size);
}

// One survey at a time serves all who wait, so a flood of requests costs the polling threads little.
void Reception::survey_for(ClientId id) {
  awaiting_status_.insert(id);
  if (surveys_out_ != 0) return;
  paths_.resize(crew_.members().size());
  for (auto& paths : paths_)
    crew_.post(static_cast<EngineIndex>(surveys_out_++), node::order::Survey{&paths});
}

void Reception::handle(const node::report::Surveyed& /*report*/) {
  if (--surveys_out_ != 0) return;
  const std::string text = describe();
  for (const ClientId id : std::exchange(awaiting_status_, {})) {
    Caller* const caller = callers_.find(id);
    if (caller == nullptr || caller->segment) continue;
    caller->status = text;
    send_status(id, *caller, 0);
  }
}

void Reception::send_status(ClientId id, const Caller& caller, std::size_t offset) {
  reply(id, {},
        std::string_view(caller.status).substr(std::min(offset, caller.status.size()), ipc::max_reply_text));
}

void Reception::start_capture(ClientId id, const Caller& caller) {
  if (caller.credentials.uid != 0) fail(Errc::access_denied, "capturing needs root; use sudo");
  const std::string text = capture_.start();
  capturing_ = id;
  const int memory = capture_.memory();
  reply(id, {}, text, {&memory, 1});
}

std::string Reception::describe() const {
  std::vector<ClientStatus> clients;
  callers_.for_each([&](ClientId id, const Caller& caller) {
    if (!caller.segment) return;
    clients.push_back({raw(id), caller.credentials.pid, caller.credentials.uid, caller.since,
                       caller.usage.channels.get(), caller.shared_bytes, caller.core,
                       caller.usage.tx_bytes.get(), caller.usage.rx_bytes.get()});
  });
  return status_.to_json(clients, paths_);
}

// A caller that has left earlier replies unread is not waited for.
void Reception::reply(ClientId id, ipc::Reply reply, std::string_view text,
                      std::span<const int> descriptors) {
  reply.encrypts = !status_.settings.key_file.empty();
  std::vector<std::byte> message(sizeof reply + text.size());
  copy_bytes(store(message.data(), reply), reinterpret_cast<const std::byte*>(text.data()), text.size());
  if (callers_[id].socket.send(message, descriptors) != ipc::Io::done) dismiss(id);
}

void Reception::dismiss(ClientId id) {
  Caller& caller = callers_[id];
  if (std::exchange(caller.dismissed, true)) return;
  sockets_.remove(caller.socket.descriptor());
  if (id == capturing_) capture_.stop();
  if (caller.segment) {
    crew_.post(caller.core, node::order::Detach{id});
  } else {
    remove(id);
  }
}

void Reception::remove(ClientId id) {
  Caller& caller = callers_[id];
  janitor_.hang_up(std::move(caller.socket));
  janitor_.hang_up(std::move(caller.doorbell));
  janitor_.discard(caller.credentials.uid, std::move(caller.segment));
  callers_.erase(id);
}

void Reception::handle(const node::report::Attached& report) {
  Caller& caller = callers_[report.client];
  log::debug("process {} of user {} attached", caller.credentials.pid, caller.credentials.uid);
  const ipc::UnixSocket doorbell = std::move(caller.clients_doorbell);
  --attaching_;
  const int descriptor = doorbell.descriptor();
  reply(report.client, {.locator = report.locator}, crew_.rails().front().front()->info().driver,
        {&descriptor, 1});
}

void Reception::handle(const node::report::Shared& report) {
  reply(report.client, {.region = report.region});
}

void Reception::handle(const node::report::Unshared& report) {
  unshare(callers_[report.client], report.region);
}

void Reception::unshare(Caller& caller, ipc::RegionId region) {
  auto entry = caller.regions.extract(region);
  const std::size_t size = entry.mapped().size();
  janitor_.discard(caller.credentials.uid, std::move(entry.mapped()));
  caller.shared_bytes -= size;
  accounts_.remove_region(caller.credentials.uid, size);
}

// Only now does the client see the daemon hang up, which promises that its memory is left alone.
void Reception::handle(const node::report::Detached& report) {
  Caller& caller = callers_[report.client];
  if (report.offence != nullptr) {
    accounts_.counters().evictions.add();
    log::warn("detached process {} of user {}, which {}", caller.credentials.pid, caller.credentials.uid,
              report.offence);
  } else {
    log::debug("process {} detached", caller.credentials.pid);
  }
  if (caller.clients_doorbell) --attaching_;
  while (!caller.regions.empty()) unshare(caller, caller.regions.begin()->first);
  if (!caller.dismissed) sockets_.remove(caller.socket.descriptor());
  accounts_.remove_client(caller.credentials.uid, caller.core);
  remove(report.client);
}

}  // namespace sluice::mgmt
