#include "client/same_host/switchboard.hpp"

#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "client/same_host/quota.hpp"
#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::client::same_host {
namespace {

using ipc::Io;
using Stage = Link::Stage;

constexpr ChannelId door_id{};
constexpr Duration first_retry = std::chrono::milliseconds(1);
constexpr Duration slowest_retry = std::chrono::milliseconds(32);

template <class Message>
Bytes wire_form(const Message& message) {
  return std::as_bytes(std::span(&message, 1));
}

Fd make_epoll() {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) fail_system("watch for peers on this host");
  return epoll;
}

bool same_user(const ipc::UnixSocket& socket) {
  const std::optional<ucred> peer = socket.peer();
  return peer && peer->uid == geteuid();
}

void say_goodbye(const ipc::UnixSocket& socket, Errc cause) {
  // Only a peer that has gone, or has left hundreds of doorbells unread, misses this.
  static_cast<void>(socket.send(wire_form(Goodbye{cause})));
}

void warn_of_shortage(std::string_view what) {
  static std::atomic_flag said;
  if (!said.test_and_set(std::memory_order_relaxed)) {
    log::warn(
        "same-host channels are delayed or go through the engine ({}): raise `ulimit -n` or free memory",
        what);
  }
}

// Without the peer's board, every wake-up is a doorbell.
void take_greeting(Link& link, const Greeting& greeting, const Fd& board) {
  link.greeted = true;
  link.process.identify(greeting);
  link.peer_bucket = greeting.bucket % Board::buckets;
  try {
    if (board) link.peer_board = Board::adopt(board);
  } catch (const Error& error) {
    log::debug("a peer's board is of no use: {}", error.what());
  }
}

}  // namespace

Switchboard::Switchboard(const Locator& self, Links& links, const Board& board, Owner& owner)
    : self_(self),
      links_(links),
      board_(board),
      owner_(owner),
      quota_(link_quota()),
      epoll_(make_epoll()),
      door_(socket_name(self.endpoint), epoll_, quota_) {}

// Edge-triggered, so that what must wait for a free descriptor does not keep the process awake.
bool Switchboard::watch(const ipc::UnixSocket& socket, ChannelId id) const {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u64 = raw(id)}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.descriptor(), &event) == 0;
}

Greeting Switchboard::greeting_for(const Link& link) const {
  return {std::bit_cast<std::uint64_t>(&cookie_), cookie_, getpid(), index_of(link.id) % Board::buckets};
}

Link* Switchboard::open(const Locator& peer) {
  ipc::UnixSocket socket = ipc::UnixSocket::connect(socket_name(peer.endpoint));
  if (!socket) {
    if (errno == EAGAIN) {
      warn_of_shortage("a peer has too many");
    } else if (errno != ECONNREFUSED) {
      warn_of_shortage(errno_text());
    }
    return nullptr;
  }
  if (!same_user(socket)) return nullptr;
  if (opened_ >= quota_) {
    warn_of_shortage("there are too many");
    return nullptr;
  }

  const auto [id, link] = links_.emplace();
  const Layout layout(ring_capacity_for(links_.size()));
  link.id = id;
  link.opened_here = true;
  link.peer = peer.endpoint;
  link.socket = std::move(socket);
  link.stage = Stage::must_say_hello;
  link.hello = {greeting_for(link), self_.endpoint, layout.ring.capacity};
  link.hello.proof = proof_of(link.hello, peer.secret);
  try {
    link.attach(ipc::Segment::create("sluice-channel", layout.size()), layout);
    if (!watch(link.socket, id)) fail_system("watch a socket");
  } catch (const Error& error) {
    warn_of_shortage(error.what());
    links_.erase(id);
    return nullptr;
  }
  ++opened_;
  if (!introduce(link)) delay(link);
  return &link;
}

// Sends the hello or the greeting. False if it must be tried again: the kernel lets one user have only
// as many descriptors in flight as one process may open. A peer that has gone is heard to hang up.
bool Switchboard::introduce(Link& link) {
  const std::array descriptors{board_.descriptor(), link.segment.descriptor()};
  const Io result = link.stage == Stage::must_say_hello
                        ? link.socket.send(wire_form(link.hello), descriptors)
                        : link.socket.send(wire_form(greeting_for(link)), std::span(descriptors).first(1));
  if (result != Io::done) return result == Io::closed;
  link.stage = Stage::established;
  link.segment.close_descriptor();
  return true;
}

std::size_t Switchboard::room_to_accept() const { return quota_ - std::min(quota_, links_.size() - opened_); }

void Switchboard::accept_all() {
  accept_delayed_ = false;
  for (int count = 0; count <= SOMAXCONN; ++count) {
    ipc::UnixSocket socket = door_.accept();
    if (!socket) {
      if (errno == EAGAIN) return door_.set_room(room_to_accept());
      warn_of_shortage(errno_text());
      break;
    }
    if (!same_user(socket)) {
      say_goodbye(socket, Errc::peer_refused);
      continue;
    }
    const auto [id, link] = links_.emplace();
    link.id = id;
    link.socket = std::move(socket);
    if (room_to_accept() == 0) warn_of_shortage("there are too many");
    door_.set_room(room_to_accept());
    watch(link.socket, id) ? hear_hello(link) : erase(link, Errc::system_failure);
  }
  accept_delayed_ = true;
}

void Switchboard::hear_hello(Link& link) {
  std::array<std::byte, sizeof(Hello) + 1> message{};
  const ipc::Received received = link.socket.peek(message);
  if (received.result == Io::again) return;
  if (received.size == sizeof(Hello) && received.result == Io::truncated && !received.descriptors[1]) {
    warn_of_shortage(errno_text(EMFILE));
    return delay(link);
  }
  const auto hello = load<Hello>(message.data());
  const Layout layout(hello.ring_capacity);
  if (received.result != Io::done || received.size != sizeof hello || !layout.valid()) {
    return erase(link, Errc::protocol_violation);
  }
  if (hello.proof != proof_of(hello, self_.secret)) return erase(link, Errc::peer_refused);
  try {
    link.attach(ipc::Segment::adopt(received.descriptors[1], layout.size()), layout);
  } catch (const Error& error) {
    log::warn("refused a channel from this host: {}", error.what());
    return erase(link, error.code());
  }
  static_cast<void>(link.socket.receive(message));
  link.peer = hello.opener;
  link.stage = Stage::must_greet;
  take_greeting(link, hello.greeting, received.descriptors[0]);
  if (!introduce(link)) delay(link);
  owner_.link_accepted(link);
  hear(link);
}

void Switchboard::hear(Link& link) {
  if (link.stage == Stage::awaits_hello) return hear_hello(link);
  constexpr int most_at_once = 64;
  for (int count = 0; count < most_at_once; ++count) {
    std::array<std::byte, sizeof(Greeting) + 1> message{};
    const ipc::Received received = link.socket.receive(message);
    if (received.result == Io::again) return;
    if (received.size == 0) return end(link, Errc::peer_died);
    if (received.size == sizeof(Goodbye)) {
      return end(link, untrusted_cause(load<Goodbye>(message.data()).cause));
    }
    if (received.size == sizeof(Greeting) && !link.greeted) {
      take_greeting(link, load<Greeting>(message.data()), received.descriptors[0]);
    } else if (received.size != 1) {
      return end(link, Errc::protocol_violation);
    } else if (link.live()) {
      owner_.link_rang(link);
    }
  }
  delay(link);
}

void Switchboard::end(Link& link, Errc cause) {
  if (link.live()) return owner_.link_ended(link, cause);
  if (!link.introduced() && cause != Errc::peer_closed) drain_error_ = cause;
  const EndpointId peer = link.peer;
  erase(link, link.cause);
  release_closed(peer);
}

void Switchboard::close(Link& link, Errc cause) {
  const EndpointId peer = link.peer;
  if (link.cause != Errc::ok) {  // it had ended, so nothing more can be delivered
    erase(link, cause);
  } else {
    link.cause = cause;
    link.closed_here = true;
    ++lingering_;
  }
  release_closed(peer);
}

// A peer that hears one goodbye takes this endpoint to have left. So none is said while that peer has
// yet to be given another link's rings.
void Switchboard::release_closed(EndpointId peer) {
  if (lingering_ == 0) return;
  bool introduced = true;
  links_.for_each([&](ChannelId, const Link& link) { introduced &= link.peer != peer || link.introduced(); });
  if (!introduced) return;
  links_.for_each([&](ChannelId, Link& link) {
    if (link.peer == peer && link.closed_here) erase(link, link.cause);
  });
}

void Switchboard::erase(Link& link, Errc cause) {
  say_goodbye(link.socket, cause);
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, link.socket.descriptor(), nullptr);
  if (link.closed_here) --lingering_;
  if (link.opened_here) --opened_;
  links_.erase(link.id);
  door_.set_room(room_to_accept());
}

void Switchboard::shut_down() {
  quota_ = 0;
  door_.set_room(0);
  links_.for_each([&](ChannelId, Link& link) {
    if (link.stage == Stage::must_say_hello) introduce(link);
  });
  links_.for_each(
      [&](ChannelId, Link& link) { erase(link, link.closed_here ? link.cause : Errc::peer_closed); });
  while (const ipc::UnixSocket socket = door_.accept()) say_goodbye(socket, Errc::peer_closed);
}

std::size_t Switchboard::check(Instant now) {
  std::array<epoll_event, 256> events;  // NOLINT(*-member-init): the kernel fills what is read
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  const std::span ready(events.data(), std::max(count, 0));
  for (const epoll_event& event : ready) {
    const ChannelId id{event.data.u64};
    if (id == door_id) {
      accept_all();
    } else if (Link* link = links_.find(id)) {
      hear(*link);
    }
  }
  if (now >= next_retry()) retry(now);
  return ready.size();
}

void Switchboard::gather() {
  links_.for_each([&](ChannelId, Link& link) {
    if (link.stage == Stage::awaits_hello) hear_hello(link);
  });
  accept_all();
}

void Switchboard::delay(Link& link) {
  if (!std::exchange(link.delayed, true)) delayed_.push_back(link.id);
}

Instant Switchboard::next_retry() const {
  return delayed_.empty() && !accept_delayed_ ? Instant::max() : retry_at_;
}

void Switchboard::retry(Instant now) {
  const std::vector<ChannelId> waiting = std::exchange(delayed_, {});
  bool may_send = true;  // after one refusal, the rest would be refused too
  for (const ChannelId id : waiting) {
    Link* const link = links_.find(id);
    if (link == nullptr) continue;
    link->delayed = false;
    if (link->stage == Stage::must_say_hello || link->stage == Stage::must_greet) {
      may_send = may_send && introduce(*link);
      if (!may_send) {
        delay(*link);
        continue;
      }
    }
    const EndpointId peer = link->peer;
    hear(*link);
    release_closed(peer);
  }
  if (accept_delayed_) accept_all();

  const bool progressed = delayed_.size() < waiting.size();
  retry_interval_ = progressed ? first_retry : std::clamp(2 * retry_interval_, first_retry, slowest_retry);
  retry_at_ = now + retry_interval_;
}

}  // namespace sluice::client::same_host
