#include "rma/origin.hpp"

#include "core/prefetch.hpp"

namespace sluice::rma {
namespace {

// What a step by loads and stores moves, and so how long the peer may wait to close its region; and what one
// turn moves, so that a huge operation does not keep the endpoint from its other peers.
constexpr std::size_t direct_step_bytes = 256 << 10;
constexpr std::size_t direct_turn_bytes = 4 << 20;

// With this many unanswered, small puts wait for each other until the next poll.
constexpr std::size_t busy_requests = 16;

// A step's fields, and a notice behind it, fit beside this much less than the most that a record carries.
constexpr std::size_t shape_allowance = 32;
static_assert(record_size<record::Request> + sizeof(record::Operands) + record_size<record::Notice> +
                      max_inline_bytes <=
                  max_record_size &&
              sizeof(Shape) <= shape_allowance);

std::size_t inline_limit(const Track& track, const Step& step) {
  return step.has_compare() ? track.terms.inline_bytes / 2 : track.terms.inline_bytes;
}

bool may_notify(const Track& track) { return *track.terms.allowance != 0; }

// Takes down a fence that has nothing to wait for.
[[gnu::always_inline]] inline bool may_begin(Track& track, const Step& step, const AccessOptions& options) {
  if (step.size > inline_limit(track, step) || !track.queue.empty()) return false;
  if (track.fence || options.fence) [[unlikely]] {
    if (track.pending.size() != 0) return false;
    track.fence = false;
  }
  return !options.notice || (track.notices.empty() && may_notify(track));
}

void write_notice(Track& track, std::byte* to, const Notice& notice) {
  store_record(to, record::Notice{static_cast<std::uint8_t>(notice.immediate.has_value()),
                                  static_cast<std::uint8_t>(notice.as_completion), notice.lane, notice.tag,
                                  notice.immediate.value_or(0)});
  --*track.terms.allowance;
}

std::size_t head_size(const Step& step) {
  return record_size<record::Request> + (step.shape != nullptr ? sizeof(Shape) : 0);
}

[[gnu::always_inline]] inline std::byte* write_head(std::byte* to, RecordKind kind, std::size_t size,
                                                    Serial serial, const Step& step, bool notifies) {
  const auto flags =
      static_cast<Lane>((step.shape != nullptr ? record::flag::shaped : 0) |
                        (step.last ? 0 : record::flag::unfinished) | (notifies ? record::flag::notifies : 0));
  to = store(to, RecordHeader{raw(kind), flags, static_cast<std::uint16_t>(size)});
  to = store(store(store(to, serial), step.key), step.offset);
  return step.shape != nullptr ? store(to, *step.shape) : to;
}

}  // namespace

[[gnu::always_inline]] inline const Exposure* Origin::enter(Track& track, Key key) {
  if (track.terms.own == nullptr) [[likely]] {
    return track.terms.carrier->enter(track.terms.channel, key);
  }
  const auto found = track.terms.own->find(key);
  return found != track.terms.own->end() && found->second.tally == nullptr ? &found->second : nullptr;
}

// Leaves the region. Returns would_block if it must wait.
[[gnu::always_inline]] inline Errc Origin::perform_directly(Track& track, const Exposure& region,
                                                            const Step& step, const Notice* notice) {
  Carrier& carrier = *track.terms.carrier;
  Errc error = check(region, step);
  std::byte* room = nullptr;
  if (error == Errc::ok && notice != nullptr) {
    room = carrier.reserve(track.terms.channel, record_size<record::Notice>);
    if (room == nullptr) error = Errc::would_block;
  }
  if (error == Errc::ok && !perform(region, step)) error = Errc::device_failure;
  if (room != nullptr && error == Errc::ok) {
    write_notice(track, room, *notice);
    carrier.commit(track.terms.channel, record_size<record::Notice>);
  }
  carrier.leave();
  return error;
}

[[gnu::always_inline]] inline Pending& Origin::add_pending(Track& track, const Step& step) {
  if (track.Unflushed::alone()) unflushed_.push_back(track);
  Pending& pending = track.pending.push();
  pending.verb = step.verb;
  pending.bulk = pending.notifies = false;
  pending.size = step.size;
  if (fetches(step.verb)) pending.local = step.result;
  return pending;
}

[[gnu::always_inline]] inline Pending* Origin::request(Track& track, const Step& step, const Notice* notice,
                                                       bool more) {
  const std::size_t result = fetches(step.verb) ? step.size : 0;
  if (track.pending.size() == window::requests || track.result_bytes + result > window::result_bytes)
    return nullptr;
  const std::size_t source = step.has_source() ? step.size : 0;
  const std::size_t compare = step.has_compare() ? step.size : 0;
  const std::size_t size =
      head_size(step) + (step.verb == Verb::put ? 0 : sizeof(record::Operands)) + source + compare;
  const std::size_t total = size + (notice != nullptr ? record_size<record::Notice> : 0);
  Carrier& carrier = *track.terms.carrier;
  std::byte* room = carrier.reserve(track.terms.channel, total);
  if (room == nullptr) return nullptr;

  const auto kind = static_cast<RecordKind>(raw(RecordKind::put) + raw(step.verb));
  room = write_head(room, kind, size, track.pending.tail(), step, notice != nullptr);
  if (step.verb != Verb::put) {
    room = store(room, record::Operands{static_cast<std::uint16_t>(step.size), step.op, step.type});
  }
  if (source != 0) copy({room, source}, step.source, source);
  if (compare != 0) copy({room + source, compare}, step.compare, compare);
  if (notice != nullptr) write_notice(track, room + source + compare, *notice);
  more ? carrier.commit_more(track.terms.channel, total) : carrier.commit(track.terms.channel, total);

  track.result_bytes += result;
  Pending& pending = add_pending(track, step);
  pending.notifies = notice != nullptr;
  return &pending;
}

[[gnu::always_inline]] inline Pending* Origin::join_batch(Track& track, const Step& step) {
  if (track.pending.size() == window::requests || !track.control.empty()) return nullptr;
  if (!track.batch.takes(track.pending.tail(), step)) [[unlikely]] {
    track.batch.move_to(track.control);
    track.control.send(*track.terms.carrier, track.terms.channel, /*more=*/true);
  }
  track.batch.add(track.pending.tail(), step);
  if (track.Busy::alone()) busy_.push_back(track);
  return &add_pending(track, step);
}

const Step* Origin::fetch_source(const Step& step) {
  fetched_source_.resize(step.size);
  fetched_ = step;
  fetched_.source = fetched_source_;
  return copy(Buffer(fetched_source_), step.source, step.size) ? &fetched_ : nullptr;
}

Pending* Origin::request_bulk(Track& track, Cutter& cutter) {
  if (track.pending.size() == window::requests || track.bulk == window::bulk || !track.control.empty())
    return nullptr;
  Carrier& carrier = *track.terms.carrier;
  const ChannelId channel = track.terms.channel;
  const Serial serial = track.pending.tail();
  const Step* step = &cutter.peek(cutter.run());
  const bool gets = step->verb == Verb::get;
  Sink sink;
  Cookie fetch{};
  if (gets) {
    fetch = fetches_.emplace(&track, serial).id;
    sink = track.terms.bulk->open_sink(channel, step->result.first_run(step->size),
                                       Cookie{raw(fetch) | origin_cookie});
    if (sink.size == 0) {
      fetches_.erase(fetch);
      starved_ = true;
      return nullptr;
    }
    fetches_[fetch].sink = sink.id;
    step = &cutter.peek(sink.size);
  }

  // With a sink open there is no turning back, so the request waits for room if it must.
  const std::size_t size = head_size(*step) + sizeof(record::Bulk);
  const RecordKind kind = gets ? RecordKind::bulk_get : RecordKind::bulk_put;
  store(write_head(track.control.append(size), kind, size, serial, *step, false),
        record::Bulk{step->size, sink.id});
  track.control.send(carrier, channel);

  ++track.bulk;
  Pending& pending = add_pending(track, *step);
  pending.bulk = true;
  pending.fetch = fetch;
  // NOLINTNEXTLINE(*-const-cast): a put's bytes are only read
  if (!gets) pending.local = {const_cast<std::byte*>(step->source.data()), step->size, step->source.kind()};
  return &pending;
}

Errc Origin::begin_at_once(Track& track, const Step& step, Owner owner, const AccessOptions& options) {
  if (!may_begin(track, step, options)) return Errc::would_block;
  const Notice* const notice = options.notice ? &*options.notice : nullptr;

  Errc error = Errc::ok;
  if (const Exposure* const region = enter(track, step.key)) {
    error = perform_directly(track, *region, step, notice);
    if (error == Errc::would_block) return error;
  } else {
    const Step* const sent = step.source.on_device() ? fetch_source(step) : &step;
    if (sent == nullptr) return Errc::device_failure;
    const bool quiet = owner.kind == Owner::Kind::nobody || (options.local && !fetches(step.verb));
    // One that has completed must be in the channel, where it outlasts this endpoint.
    const bool batched = step.verb == Verb::put && step.size <= PutBatch::largest_put && !quiet &&
                         notice == nullptr && track.pending.size() >= busy_requests;
    Pending* const pending = batched ? join_batch(track, *sent) : request(track, *sent, notice, options.more);
    if (pending == nullptr) return Errc::would_block;
    pending->role = quiet ? Pending::Role::quiet : Pending::Role::posted;
    pending->word = owner.word;
    if (!quiet) return Errc::ok;
  }
  if (owner.kind == Owner::Kind::nobody) return error;
  listener_.ended(owner, kind_of(step.verb)) = {.error = error,
                                                .may_have_taken_effect = error == Errc::device_failure,
                                                .peer = track.terms.peer,
                                                .size = step.size};
  return Errc::ok;
}

AccessId Origin::begin(Track& track, const Step& whole, const Target& target, Owner owner,
                       const AccessOptions& options) {
  const auto [id, access] = accesses_.emplace();
  access.owner = owner;
  access.peer = track.terms.peer;
  access.error = access.cutter.start(whole, target, options.local_stride);
  if (access.error != Errc::ok) {
    finish(&track, id, access);
    return id;
  }
  access.local = options.local && !fetches(whole.verb);

  access.more = options.more;
  access.notice = options.notice;
  if (access.notice) track.notices.push_back(id);
  enqueue(track, {id, std::exchange(track.fence, false) || options.fence});
  return id;
}

AccessId Origin::flush(Track* track, Owner owner) {
  const auto [id, access] = accesses_.emplace();
  access.owner = owner;
  access.flush = true;
  const auto join = [&, flush = id, &open = access.open](Track& joined) {
    ++open;
    enqueue(joined, {flush});
  };
  if (track != nullptr) {
    access.peer = track->terms.peer;
    join(*track);
  } else {
    if (!losses_.empty()) std::tie(access.peer, access.error) = *losses_.begin();
    losses_.clear();
    for (Track* next = unflushed_.front(); next != nullptr;)
      join(*std::exchange(next, unflushed_.after(*next)));
  }
  access.issued = true;
  review(nullptr, id, access);
  return id;
}

void Origin::enqueue(Track& track, Track::Waiting waiting) {
  if (track.Unflushed::alone()) unflushed_.push_back(track);
  track.queue.push_back(waiting);
  if (track.queue.size() == 1) issue(track);
  stir(track);
}

void Origin::stir(Track& track) {
  if (track.queue.empty() && track.notices.empty() && track.batch.empty() && track.control.empty()) {
    track.Busy::unlink();
  } else if (track.Busy::alone()) {
    busy_.push_back(track);
  }
}

bool Origin::issue_inline(Track& track, AccessId id, Access& access) {
  Cutter& cutter = access.cutter;
  const std::size_t limit = inline_limit(track, cutter.peek(0));
  const Step* step = &cutter.peek(limit);
  if (step->shape != nullptr && step->size > limit - shape_allowance)
    step = &cutter.peek(limit - shape_allowance);
  if (step->source.on_device()) step = fetch_source(*step);
  if (step == nullptr) {
    access.error = Errc::device_failure;
    return true;
  }
  // The notice of a single step need not wait for the answer, if no earlier notice does.
  const bool notifies =
      access.notice && step->last && !cutter.started() && track.notices.front() == id && may_notify(track);
  Pending* const pending =
      request(track, *step, notifies ? &*access.notice : nullptr, access.more || !step->last);
  if (pending == nullptr) return false;
  if (notifies) {
    access.notice.reset();
    track.notices.pop_front();
  }
  const bool quiet = access.local && !access.notice;
  pending->role = quiet ? Pending::Role::quiet : Pending::Role::part;
  pending->word = raw(id);
  access.open += quiet ? 0 : 1;
  access.affecting |= quiet;
  cutter.advance();
  return true;
}

bool Origin::issue_step(Track& track, AccessId id, Access& access, std::size_t& copied) {
  Cutter& cutter = access.cutter;
  if (const Exposure* const region = enter(track, cutter.key())) {
    const Step& step = cutter.peek(direct_step_bytes);
    const Errc error = perform_directly(track, *region, step, nullptr);
    if (error == Errc::would_block) return false;
    access.error = error;
    access.affecting |= error == Errc::ok || error == Errc::device_failure;
    copied += step.size + cache_line;
  } else if (cutter.run() > track.terms.inline_bytes) {
    const Serial serial = track.pending.tail();
    Pending* const pending = request_bulk(track, cutter);
    if (pending == nullptr) return false;
    pending->role = Pending::Role::part;
    pending->word = raw(id);
    access.bulk.push_back(serial);
    ++access.open;
  } else {
    return issue_inline(track, id, access);
  }
  cutter.advance();
  return true;
}

std::size_t Origin::issue(Track& track) {
  if (!track.batch.empty()) track.batch.move_to(track.control);
  std::size_t work =
      !track.control.empty() && track.control.send(*track.terms.carrier, track.terms.channel) ? 1 : 0;
  for (std::size_t copied = 0; !track.queue.empty() && copied < direct_turn_bytes; ++work) {
    if (track.queue.front().fence && track.pending.size() != 0) break;
    track.queue.front().fence = false;
    const AccessId id = track.queue.front().access;
    Access* const access = accesses_.find(id);
    if (access == nullptr) {
      track.queue.pop_front();
    } else if (access->flush) {
      track.queue.pop_front();
      if (access->error == Errc::ok) blame(*access, track, std::exchange(track.unreported, Errc::ok));
      track.flushes.push_back({id, track.pending.tail()});
      finish_flushes(track);
    } else {
      if (access->error == Errc::ok && !issue_step(track, id, *access, copied)) break;
      if (access->error == Errc::ok && !access->cutter.finished()) continue;
      track.queue.pop_front();
      access->issued = true;
      review(&track, id, *access);
    }
  }
  return work + send_notices(track);
}

std::size_t Origin::send_notices(Track& track) {
  std::size_t work = 0;
  for (; !track.notices.empty(); track.notices.pop_front(), ++work) {
    const AccessId id = track.notices.front();
    Access* const access = accesses_.find(id);
    if (access == nullptr) continue;
    if (!access->issued || access->open != 0 || !may_notify(track)) break;
    std::byte* const room = track.terms.carrier->reserve(track.terms.channel, record_size<record::Notice>);
    if (room == nullptr) break;
    write_notice(track, room, *access->notice);
    track.terms.carrier->commit(track.terms.channel, record_size<record::Notice>);
    finish(&track, id, *access);
  }
  return work;
}

std::size_t Origin::advance_all() {
  starved_ = false;
  std::size_t work = 0;
  for (Track* next = busy_.front(); next != nullptr;) {
    Track& track = *std::exchange(next, busy_.after(*next));
    work += issue(track);
    stir(track);
  }
  return work;
}

}  // namespace sluice::rma
