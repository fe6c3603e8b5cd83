#include "core/error.hpp"
#include "rma/origin.hpp"

namespace sluice::rma {
namespace {

// Kept for a program that never flushes. A flush of every peer fails for any one of them.
constexpr std::size_t max_losses = 1 << 16;

// Those of `check`, which come before a step touches anything.
bool is_refusal(Errc error) { return error >= Errc::wrong_key && error <= Errc::misaligned; }

}  // namespace

bool Origin::answered(Track& track, RecordHeader header, Bytes body) {
  const auto handle = [&](auto record) { return take(body, record) && on(track, record); };
  bool valid = true;
  if (header.kind() == RecordKind::applied) {
    valid = handle(record::Applied{});
  } else if (header.kind() == RecordKind::result) {
    valid = on_result(track, body);
  } else if (header.kind() == RecordKind::refused) {
    valid = handle(record::Refused{});
  } else if (header.kind() == RecordKind::invite) {
    valid = handle(record::Invite{});
  }
  finish_flushes(track);
  return valid;
}

[[gnu::always_inline]] inline void Origin::resolve(Track& track, Serial serial, Pending& pending,
                                                   Errc error) {
  const Pending::Role role = std::exchange(pending.role, Pending::Role::answered);
  if (pending.bulk) [[unlikely]] {
    --track.bulk;
    if (pending.verb == Verb::get) {
      track.terms.bulk->close_sink(fetches_[pending.fetch].sink);
      fetches_.erase(pending.fetch);
      release(track, serial);
    }
  } else if (fetches(pending.verb)) {
    track.result_bytes -= pending.size;
  }
  if (error != Errc::ok && pending.notifies) ++*track.terms.allowance;

  if (role == Pending::Role::posted) [[likely]] {
    listener_.ended({Owner::Kind::completion, pending.word}, kind_of(pending.verb)) = {
        .error = error,
        .may_have_taken_effect = error != Errc::ok && !is_refusal(error),
        .peer = track.terms.peer,
        .size = pending.size};
  } else if (role == Pending::Role::quiet) {
    if (error != Errc::ok) report_to_flushes(track, serial, error);
  } else if (Access* const access = accesses_.find(AccessId{pending.word})) {
    if (access->error == Errc::ok) access->error = error;
    access->affecting |= !is_refusal(error);
    --access->open;
    review(&track, AccessId{pending.word}, *access);
  }
}

bool Origin::on(Track& track, const record::Applied& applied) {
  for (std::uint32_t index = 0; index < applied.count; ++index) {
    Pending* const pending = track.pending.find(applied.first + index);
    if (pending == nullptr || fetches(pending->verb)) return false;
    resolve(track, applied.first + index, *pending, Errc::ok);
  }
  return true;
}

bool Origin::on(Track& track, const record::Refused& refused) {
  // A bulk get may have been filled first.
  if (Pending* const pending = track.pending.find(refused.serial)) {
    const AccessId id{pending->role == Pending::Role::part ? pending->word : 0};
    resolve(track, refused.serial, *pending, untrusted_cause(refused.error));
    // Pushes to the sinks that this closed may never end, and hold the fragments that later steps need.
    if (refused.error == Errc::device_failure && accesses_.find(id) != nullptr)
      abort(&track, id, Errc::device_failure);
  }
  return true;
}

bool Origin::on(Track& track, const record::Invite& invite) {
  Pending* const pending = track.pending.find(invite.serial);
  if (pending == nullptr || !pending->bulk || pending->verb != Verb::put) return false;
  if (invite.size == 0 || invite.size > pending->local.size()) return false;
  if (Access* const access = accesses_.find(AccessId{pending->word})) {
    const ConstBuffer bytes = pending->local.first_run(invite.size);
    access->pushes.push_back(track.terms.bulk->push(track.terms.channel, invite.sink, 0, bytes,
                                                    Cookie{pending->word | origin_cookie}));
  }
  pending->local.remove_prefix(invite.size);
  return true;
}

bool Origin::on_result(Track& track, Bytes body) {
  Serial serial = 0;
  Pending* const pending = take(body, serial) ? track.pending.find(serial) : nullptr;
  if (pending == nullptr || pending->bulk || !fetches(pending->verb) || body.size() != pending->size)
    return false;
  const bool wanted =
      pending->role == Pending::Role::posted || accesses_.find(AccessId{pending->word}) != nullptr;
  resolve(track, serial, *pending,
          !wanted || copy(pending->local, body, body.size()) ? Errc::ok : Errc::device_failure);
  return true;
}

void Origin::filled(Cookie sink, Errc error) {
  const Fetch* const found = fetches_.find(Cookie{raw(sink) & ~origin_cookie});
  if (found == nullptr) return;
  const Fetch fetch = *found;
  resolve(*fetch.track, fetch.serial, *fetch.track->pending.find(fetch.serial), error);
  finish_flushes(*fetch.track);
}

// To each flush that waits for the request, or else to the next.
void Origin::report_to_flushes(Track& track, Serial serial, Errc error) {
  bool told = false;
  for (auto next = track.flushes.rbegin();
       next != track.flushes.rend() && static_cast<std::int32_t>(next->mark - serial) > 0; ++next) {
    Access* const flush = accesses_.find(next->access);
    if (flush == nullptr) continue;
    told = true;

    blame(*flush, track, error);
  }
  if (!told && track.unreported == Errc::ok) track.unreported = error;
}

void Origin::blame(Access& flush, const Track& track, Errc error) {
  if (flush.error != Errc::ok || error == Errc::ok) return;
  flush.error = error;
  flush.peer = track.terms.peer;
}

void Origin::push_failed(Track& track, Cookie push) {
  const AccessId id{raw(push) & ~origin_cookie};
  if (accesses_.find(id) != nullptr) abort(&track, id, Errc::device_failure);
}

void Origin::release(Track& track, Serial serial) {
  store_record(track.control.append(record_size<record::Release>), record::Release{serial});
  if (track.terms.channel != ChannelId{}) track.control.send(*track.terms.carrier, track.terms.channel);
  stir(track);
}

void Origin::review(Track* track, AccessId id, Access& access) {
  if (access.issued && access.open == 0 && (!access.notice || access.error != Errc::ok))
    finish(track, id, access);
}

void Origin::finish(Track* track, AccessId id, Access& access) {
  for (const PushId push : access.pushes) track->terms.bulk->cancel_push(push);
  const bool failed = access.error != Errc::ok;
  // A later step finds no key where the region has closed under it.
  const bool cut_short =
      !access.flush && access.error == Errc::wrong_key && access.affecting && !access.local;
  const Status status{
      .error = cut_short ? Errc::region_closed : access.error,
      .may_have_taken_effect = failed && (access.flush || access.affecting || access.open != 0),
      .peer = access.peer,
      .size = access.cutter.size()};
  const Owner owner = access.owner;
  const Completion::Kind kind = access.flush ? Completion::Kind::flush : kind_of(access.cutter.verb());
  accesses_.erase(id);
  listener_.ended(owner, kind) = status;
}

void Origin::finish_flushes(Track& track) {
  track.pending.drop_answered();
  while (!track.flushes.empty() &&
         static_cast<std::int32_t>(track.pending.head() - track.flushes.front().mark) >= 0) {
    const AccessId id = track.flushes.front().access;
    track.flushes.pop_front();
    Access* const flush = accesses_.find(id);
    if (flush == nullptr) continue;

    --flush->open;
    review(nullptr, id, *flush);
  }
  if (track.pending.size() == 0 && track.queue.empty() && track.unreported == Errc::ok)
    track.Unflushed::unlink();
}

void Origin::abort(Track* track, AccessId id, Errc cause) {
  Access& access = accesses_[id];
  if (access.error == Errc::ok) access.error = cause;
  const std::vector<Serial> bulk = std::move(access.bulk);
  finish(track, id, access);
  for (const Serial serial : bulk) {
    Pending* const pending = track->pending.find(serial);
    if (pending == nullptr) continue;
    // A put is answered once its sinks have closed, and a flush waits for that.
    pending->verb == Verb::get ? resolve(*track, serial, *pending, cause) : release(*track, serial);
  }
  if (track != nullptr) finish_flushes(*track);
}

void Origin::fail(Track& track, Errc cause) {
  track.terms.channel = {};
  std::deque<Track::Flush> flushes = std::exchange(track.flushes, {});
  for (Serial serial = track.pending.head(); serial != track.pending.tail(); ++serial) {
    if (Pending* const pending = track.pending.find(serial)) resolve(track, serial, *pending, cause);
  }
  for (const Track::Waiting& waiting : std::exchange(track.queue, {})) {
    const Access* const access = accesses_.find(waiting.access);
    if (access != nullptr)
      access->flush ? flushes.push_back({waiting.access}) : abort(&track, waiting.access, cause);
  }
  for (const AccessId id : std::exchange(track.notices, {})) {
    if (accesses_.find(id) != nullptr) abort(&track, id, cause);
  }
  if (track.unreported != Errc::ok && losses_.size() < max_losses)
    losses_[track.terms.peer] = track.unreported;
  for (const Track::Flush& waiting : flushes) {
    Access* const flush = accesses_.find(waiting.access);
    if (flush == nullptr) continue;
    blame(*flush, track, cause);
    if (flush->peer == track.terms.peer) losses_.erase(flush->peer);
    --flush->open;
    review(nullptr, waiting.access, *flush);
  }
}

}  // namespace sluice::rma
