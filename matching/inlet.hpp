// Listens to one route: cuts its streams into records, checks them, and hands each to its handler.
#pragma once

#include <vector>

#include "matching/peers.hpp"

namespace sluice::matching {

class Inlet final : public ChannelListener, public Stager::Listener {
 public:
  struct Answer {
    Errc error = Errc::ok;
    Locator locator;
  };

  Inlet(State& state, Way& way, Peers& peers, Sender& sender, Receiver& receiver, OneSided& one_sided)
      : state_(state),
        way_(way),
        peers_(peers),
        sender_(sender),
        receiver_(receiver),
        one_sided_(one_sided) {}

  void accepted(ChannelId channel, EndpointId peer) override { peers_.accepted({&way_, channel}, peer); }
  std::size_t deliver(ChannelId channel, Bytes bytes) override;
  void closed(ChannelId channel, Errc cause) override { peers_.closed({&way_, channel}, cause); }
  void filled(Cookie sink) override;
  void pushed(Cookie push) override;
  void sink_failed(Cookie sink) override;
  void push_failed(ChannelId channel, Cookie push) override;
  void answered(Cookie question, Errc error, const Locator& locator) override;

  std::optional<Answer> take_answer(Cookie question);

 private:
  // An error from any of these is the peer's end.
  // Takes the whole messages at the front of `bytes`, which are all that most deliveries bring.
  Errc read_messages(Remote& peer, Bytes& bytes);
  // Unless it is `usual`, the peer has yet to be heard from, or the channel may bring only answers.
  Errc read(Link& link, Bytes bytes, bool usual);
  Errc resume(Link& link, Bytes& bytes);
  Errc vet(const Link& link, RecordHeader header, Bytes body);
  Errc dispatch(const Link& link, RecordHeader header, Bytes body);
  Errc message(Remote& peer, RecordHeader header, Bytes body);
  Errc request(const Link& link, RecordHeader header, Bytes body);
  Errc notice(Remote& peer, Bytes body);
  Errc announcement(Remote& peer, RecordHeader header, Bytes body);
  Errc control(const Link& link, RecordHeader header, Bytes body);

  State& state_;
  Way& way_;
  Peers& peers_;
  Sender& sender_;
  Receiver& receiver_;
  OneSided& one_sided_;
  std::vector<std::byte> spare_;  // lent to whichever link has a cut record, so that idle ones hold nothing
  absl::flat_hash_map<Cookie, Answer> answers_;
};

}  // namespace sluice::matching
