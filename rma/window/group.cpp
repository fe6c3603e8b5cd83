#include "rma/window/group.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/error.hpp"

namespace sluice::window {
namespace {

constexpr std::uint64_t whole_tag = ~std::uint64_t{0};

// A signal is an empty message. Its immediate word, if it has one, is a failure: the cause, then the rank at
// fault.
constexpr unsigned culprit_shift = 8;

// How often a member that is being waited for is asked whether its window still exists.
constexpr std::chrono::milliseconds probe_interval{250};

// How long a window that is going waits for its last signals to reach a member that is stopped.
constexpr std::chrono::seconds parting_time{10};

// The ranks are as the sender has them, so that lists that differ are noticed.
struct Hello {
  Card card;
  Rank members = 0;
  Rank sender = 0;
  Rank receiver = 0;
  std::uint32_t unused = 0;
};

}  // namespace

Group::Group(Endpoint& endpoint, std::span<const Peer> peers) : endpoint_(endpoint) {
  if (peers.size() > Window::most_members) {
    fail(Errc::limit_exceeded, "a window has at most {} members; split the group", Window::most_members);
  }
  std::vector<Peer> sorted(peers.begin(), peers.end());
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end() || std::ranges::binary_search(sorted, any_peer)) {
    fail(Errc::invalid_argument, "a window's group must name each member once, and cannot hold any_peer");
  }
  for (const Peer peer : peers) members_.push_back({peer});
  rank_ = rank_of(endpoint.self());
  if (rank_ == size())
    fail(Errc::invalid_argument, "a window's group lacks this endpoint; add Endpoint::self()");
}

void Group::join(const Card& card, const WindowOptions& options) {
  std::vector<Hello> ours(size());
  std::vector<Hello> theirs(size());
  std::vector<Request> sends;
  std::vector<Request> receives;
  const Filter filter{Tag{options.id}, whole_tag, window_lane};
  for (Rank rank = 0; rank < size(); ++rank) {
    ours[rank] = {card, size(), rank_, rank};
    receives.push_back(endpoint_.receive(peer(rank), filter, bytes_of(theirs[rank]), options.deadline));
    sends.push_back(endpoint_.send(peer(rank), filter.tag, bytes_of(ours[rank]),
                                   {.lane = window_lane, .deadline = options.deadline}));
  }

  // Everyone is heard out even after a failure, so that no hello is left for a later window to find.
  Status failure;
  for (Rank rank = 0; rank < size(); ++rank) {
    const Status heard = receives[rank].wait();
    const Hello& hello = theirs[rank];
    members_[rank].card = hello.card;
    const bool agrees = heard.size == sizeof hello && hello.members == size() && hello.sender == rank &&
                        hello.receiver == rank_;
    keep_first_failure(failure, blame(rank, heard.ok() && !agrees ? Errc::invalid_argument : heard.error));
    keep_first_failure(failure, blame(rank, sends[rank].wait().error));
  }
  if (failure.ok()) return;
  fail(failure.error, "cannot open a window with rank {}: {}", rank_of(failure.peer),
       failure.error == Errc::invalid_argument ? "its group differs; list the same members in the same order"
                                               : describe(failure.error));
}

void Group::leave() {
  const Deadline limit = after(parting_time);
  for (Rank rank = 0; rank < size(); ++rank) {
    members_[rank].signal.wait_until(limit);
    for (const Signal signal : {Signal::barrier, Signal::posted, Signal::completed, Signal::wake})
      discard(rank, signal);
  }
}

Status Group::send(Rank to, Signal signal, const Status& news) {
  Member& member = members_[to];
  if (member.left) return blame(to, Errc::peer_closed);
  SendOptions options{.delivered = true, .lane = window_lane};
  if (!news.ok()) {
    options.immediate =
        std::uint64_t{rank_of(news.peer)} << culprit_shift | static_cast<std::uint64_t>(news.error);
  }
  // The one before must not be abandoned, and has nearly always arrived.
  Request previous =
      std::exchange(member.signal, endpoint_.send(member.peer, tag_for(to, signal), {}, options));
  return blame(to, previous.wait().error);
}

void Group::nudge(Rank to, Signal signal) {
  static_cast<void>(endpoint_.try_send(peer(to), tag_for(to, signal), {}, {.lane = window_lane}));
}

std::optional<Status> Group::await(Rank from, Signal signal, Deadline limit) {
  Member& member = members_[from];
  Request request = endpoint_.receive(member.peer, filter_for(signal), {});
  while (!member.left && !request.wait_until(std::min(limit, after(probe_interval)))) {
    probe(member);
    if (Deadline::clock::now() >= limit) break;
  }
  request.cancel();
  const Status status = request.wait();
  if (status.error == Errc::cancelled)
    return member.left ? std::optional(blame(from, Errc::peer_closed)) : std::nullopt;
  if (!status.ok() || !status.immediate) return blame(from, status.error);
  const auto culprit = static_cast<Rank>(*status.immediate >> culprit_shift);
  return blame(culprit < size() ? culprit : from,
               untrusted_cause(static_cast<Errc>(*status.immediate & 0xff)));
}

// A member's regions close only once its signals have arrived. It sends no farewell, because nobody would
// receive those that crossed.
void Group::probe(Member& member) {
  const std::optional<Status> answer = member.probe.test();
  if (!answer) return;
  member.left = answer->error == Errc::wrong_key || answer->error == Errc::region_closed;
  if (member.left || Deadline::clock::now() < member.next_probe) return;
  member.probe = endpoint_.get({member.peer, member.card.locks}, {});
  member.next_probe = after(probe_interval);
}

void Group::discard(Rank from, Signal signal) {
  for (;;) {
    const std::optional<Message> message = endpoint_.claim(peer(from), filter_for(signal));
    if (!message || !message->status.ok()) return;
    endpoint_.discard(*message);
  }
}

// By dissemination. Each round has another source, so one tag serves them all. The rounds go on after a
// failure and carry it, and each member hears indirectly from every other, so all of them learn of it.
Status Group::barrier(Status news) {
  for (Rank distance = 1; distance < size(); distance *= 2) {
    send((rank_ + distance) % size(), Signal::barrier, news);
    keep_first_failure(news, *await((rank_ + size() - distance) % size(), Signal::barrier));
  }
  return news;
}

Tag Group::tag_for(Rank receiver, Signal signal) const {
  return Tag{static_cast<std::uint64_t>(card(receiver).locks) + static_cast<std::uint64_t>(signal)};
}

Filter Group::filter_for(Signal signal) const { return {tag_for(rank_, signal), whole_tag, window_lane}; }

// The group's size for a stranger.
Rank Group::rank_of(Peer peer) const {
  return static_cast<Rank>(std::ranges::find(members_, peer, &Member::peer) - members_.begin());
}

}  // namespace sluice::window
