// The origin's side of one-sided operations: it issues their steps, within a window, and gathers the answers.
// It has no thread and no clock.
#pragma once

#include <cstdint>

#include "core/slot_table.hpp"
#include "rma/track.hpp"

namespace sluice::rma {

class Origin {
 public:
  class Listener {
   public:
    // An operation has ended. The caller fills in the status that this returns.
    virtual Status& ended(Owner owner, Completion::Kind kind) = 0;

   protected:
    ~Listener() = default;
  };

  explicit Origin(Listener& listener) : listener_(listener) {}

  // Begins a contiguous operation, whose key and offset are set, if it can be one step and need not wait. Its
  // owner has no ticket. Returns would_block if it cannot, or an error that nobody else has been told.
  Errc begin_at_once(Track& track, const Step& step, Owner owner, const AccessOptions& options);
  // Begins any operation. It may end during the call.
  AccessId begin(Track& track, const Step& whole, const Target& target, Owner owner,
                 const AccessOptions& options);
  // With no track, it is for every peer.
  AccessId flush(Track* track, Owner owner);
  // Ends an access at once. Its buffers are not touched again. `track` is its own, unless it is a flush.
  void abort(Track* track, AccessId id, Errc cause);
  // Ends everything on a track, which is about to go.
  void fail(Track& track, Errc cause);
  // The failure that a track which has gone left for the next flush, if any.
  Errc take_loss(Peer peer) {
    const auto loss = losses_.extract(peer);
    return loss.empty() ? Errc::ok : loss.mapped();
  }

  // False if the peer broke the protocol.
  bool answered(Track& track, RecordHeader header, Bytes body);
  void filled(Cookie sink, Errc error = Errc::ok);
  void push_failed(Track& track, Cookie push);

  // Gives the tracks that waited their turn. Returns the work done.
  std::size_t advance() { return busy_.empty() ? 0 : advance_all(); }
  // Whether one waits for something that may come with no event.
  [[nodiscard]] bool starved() const { return starved_ && !busy_.empty(); }

  static Completion::Kind kind_of(Verb verb) {
    if (is_atomic(verb)) return Completion::Kind::atomic;
    return verb == Verb::put ? Completion::Kind::put : Completion::Kind::get;
  }

 private:
  // A bulk get's sink.
  struct Fetch {
    Track* track = nullptr;
    Serial serial = 0;
    SinkId sink{};
  };

  // In origin.cpp: issuing.
  static const Exposure* enter(Track& track, Key key);
  static Errc perform_directly(Track& track, const Exposure& region, const Step& step, const Notice* notice);
  // The same put, from a copy on the host that lasts until the next call. Null if the device failed.
  const Step* fetch_source(const Step& step);
  // Null if there is no room for it now. The step's source is on the host.
  Pending* request(Track& track, const Step& step, const Notice* notice, bool more);
  Pending* join_batch(Track& track, const Step& step);
  Pending* request_bulk(Track& track, Cutter& cutter);
  Pending& add_pending(Track& track, const Step& step);
  // False if it must wait.
  bool issue_inline(Track& track, AccessId id, Access& access);
  bool issue_step(Track& track, AccessId id, Access& access, std::size_t& copied);
  std::size_t issue(Track& track);
  std::size_t send_notices(Track& track);
  void enqueue(Track& track, Track::Waiting waiting);
  void stir(Track& track);
  std::size_t advance_all();

  // In origin_answers.cpp: ending.
  bool on(Track& track, const record::Applied& applied);
  bool on(Track& track, const record::Refused& refused);
  bool on(Track& track, const record::Invite& invite);
  bool on_result(Track& track, Bytes body);
  void resolve(Track& track, Serial serial, Pending& pending, Errc error);
  void report_to_flushes(Track& track, Serial serial, Errc error);
  static void blame(Access& flush, const Track& track, Errc error);
  void release(Track& track, Serial serial);
  void review(Track* track, AccessId id, Access& access);
  void finish(Track* track, AccessId id, Access& access);
  void finish_flushes(Track& track);

  Listener& listener_;
  SlotTable<AccessId, Access> accesses_;
  SlotTable<Cookie, Fetch> fetches_;
  List<Track, Busy> busy_;
  List<Track, Unflushed> unflushed_;
  absl::flat_hash_map<Peer, Errc> losses_;
  bool starved_ = false;
  Step fetched_;
  std::vector<std::byte> fetched_source_;
};

}  // namespace sluice::rma
