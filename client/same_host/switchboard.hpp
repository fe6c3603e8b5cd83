// The sockets' side of the same-host route: it makes links, accepts them, hears their doorbells and
// their ends, and closes them. Used under the endpoint's lock.
#pragma once

#include <cstdint>
#include <vector>

#include "client/same_host/door.hpp"
#include "client/same_host/link.hpp"
#include "core/time.hpp"

namespace sluice::client::same_host {

class Switchboard {
 public:
  // Hears of live links, from inside `check` and `gather`.
  class Owner {
   public:
    virtual void link_accepted(Link& link) = 0;
    virtual void link_rang(Link& link) = 0;
    virtual void link_ended(Link& link, Errc cause) = 0;  // the owner must `close` it, later

   protected:
    Owner() = default;
    Owner(const Owner&) = default;
    Owner& operator=(const Owner&) = default;
    Owner(Owner&&) = default;
    Owner& operator=(Owner&&) = default;
    ~Owner() = default;
  };

  Switchboard(const Locator& self, Links& links, const Board& board, Owner& owner);

  // Null when the peer is not this user's on this host, or either side is short of descriptors.
  Link* open(const Locator& peer);

  // Tells the peer `cause` and erases the link, now or as soon as that loses nothing.
  void close(Link& link, Errc cause);

  // Refuses new links, and tells every peer that this endpoint has closed.
  void shut_down();

  // Handles what the sockets have to say, and retries what was delayed. Returns the work done.
  std::size_t check(Instant now);

  // Takes in every link whose opener has said hello.
  void gather();

  // Readable when `check` has work.
  [[nodiscard]] int descriptor() const { return epoll_.get(); }
  [[nodiscard]] Instant next_retry() const;

  [[nodiscard]] bool drained() const { return lingering_ == 0; }
  [[nodiscard]] Errc drain_error() const { return drain_error_; }

 private:
  [[nodiscard]] bool watch(const ipc::UnixSocket& socket, ChannelId id) const;
  [[nodiscard]] Greeting greeting_for(const Link& link) const;
  [[nodiscard]] std::size_t room_to_accept() const;
  void accept_all();
  bool introduce(Link& link);
  void hear_hello(Link& link);
  void hear(Link& link);
  void end(Link& link, Errc cause);
  void delay(Link& link);
  void retry(Instant now);
  void release_closed(EndpointId peer);
  void erase(Link& link, Errc cause);

  Locator self_;
  Links& links_;
  const Board& board_;
  Owner& owner_;
  std::uint64_t cookie_ = random_id();  // peers read it in place, to check a pid
  std::size_t quota_;                   // of links opened here, and again of links accepted
  std::size_t opened_ = 0;
  Fd epoll_;
  Door door_;

  std::vector<ChannelId> delayed_;
  bool accept_delayed_ = false;
  Instant retry_at_{};
  Duration retry_interval_{};

  std::size_t lingering_ = 0;
  Errc drain_error_ = Errc::ok;
};

}  // namespace sluice::client::same_host
