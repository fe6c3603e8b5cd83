#include "dataplane/rdma/sources.hpp"

#include <algorithm>

#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane::rdma {
namespace {

using namespace std::chrono_literals;
using Step = chunk::Pair::Step;

constexpr Duration first_retry = 10ms;
constexpr std::uint8_t most_invitations = 9;
constexpr Duration check_interval = 50ms;

// After a failure, frames carry everything for a while, which doubles up to a minute.
constexpr Duration first_rest = 250ms;
constexpr std::uint8_t most_doublings = 8;

// Cuts the next piece off `rest`, and returns its body.
Bytes cut(Bytes rest, const hw::RdmaLimits& limits, Note& offer) {
  const std::size_t mask = limits.alignment - 1;
  const Bytes head = rest.first(-reinterpret_cast<std::uintptr_t>(rest.data()) & mask);
  rest = rest.subspan(head.size());
  const Bytes body = rest.first(std::min(rest.size() & ~mask, limits.chunk_bytes));
  rest = rest.subspan(body.size());
  const Bytes tail = rest.size() <= mask ? rest : Bytes();
  offer.head_size = static_cast<std::uint8_t>(head.size());
  offer.body_size = static_cast<std::uint32_t>(body.size());
  offer.tail_size = static_cast<std::uint8_t>(tail.size());
  std::ranges::copy(head, offer.head.begin());
  std::ranges::copy(tail, offer.tail.begin());
  return body;
}

}  // namespace

bool Sources::Sender::ready() const {
  return std::ranges::any_of(sources, [](const Source& source) { return source.phase == Phase::ready; });
}

bool Sources::Sender::busy() const {
  return std::ranges::any_of(
      sources, [](const Source& source) { return source.begun != source.ended || source.revoking != 0; });
}

bool Sources::take(std::uint32_t index) {
  Push& push = state_.pushes.at(index);
  if (push.bytes.size() - push.sent < devices_.limits().least_bytes) return false;
  const std::uint32_t connection = state_.channels.at(push.channel).connection;
  const auto paths = state_.connections.at(connection).paths();
  if (std::ranges::none_of(paths, [&](std::uint32_t path) { return usable(path); })) return false;
  Sender& sender = senders_.try_emplace(connection, connection).first->second;
  want_pairs(sender);
  make_due(sender);
  // Frames carry it meanwhile.
  if (!sender.ready()) return false;
  push.offloaded_on = connection;
  sender.waiting.push_back(state_.pushes, index);
  return true;
}

void Sources::want_pairs(Sender& sender) {
  for (const std::uint32_t path : state_.connections.at(sender.connection).paths()) {
    if (!usable(path)) continue;
    Source& source = end_on(sender.sources, path, devices_);
    if (source.phase == Phase::closed) source.phase = Phase::wanted;
  }
}

// A key that was revoked may be given out again, so only the end of the pair stops a late read for certain.
void Sources::release(std::uint32_t index) {
  const auto found = senders_.find(state_.pushes.at(index).offloaded_on);
  if (found == senders_.end()) return;
  Sender& sender = found->second;
  sender.waiting.erase(state_.pushes, index);
  const auto its = [id = state_.pushes.id_at(index)](const Stretch& stretch) { return stretch.push == id; };
  for (Source& source : sender.sources) {
    if (source.any_piece(its)) close(sender, source, Phase::closed);
  }
  std::erase_if(sender.again, its);
}

void Sources::fall_back() {
  for (auto& [connection, sender] : senders_) {
    for (Source& source : sender.sources) close(sender, source, Phase::closed);
  }
}

// It has no piece under way.
void Sources::give_back(Sender& sender, std::uint32_t index) {
  Push& push = state_.pushes.at(index);
  std::erase_if(sender.again, [&](const Stretch& stretch) {
    if (index_of(stretch.push) != index) return false;
    push.sent = std::min(push.sent, stretch.offset);
    return true;
  });
  sender.waiting.erase(state_.pushes, index);
  push.offloaded_on = no_index;
  const std::uint32_t connection = state_.channels.at(push.channel).connection;
  if (connection == no_index) return;
  turns::queue_push(state_, index);
  state_.wake(state_.connections.at(connection));
}

void Sources::close(Sender& sender, Source& source, Phase next) {
  source.close();
  if (source.begun != source.ended || next == Phase::failed) source.counters(state_).rdma_fallbacks.add();
  for (; source.begun != source.ended; --source.begun) sender.again.push_back(source.piece(source.begun - 1));
  source.phase = next;
  source.revoking = 0;
  source.check_at = never;
  make_due(sender);
  if (sender.ready()) return;
  while (!sender.again.empty()) give_back(sender, index_of(sender.again.back().push));
  while (!sender.waiting.empty()) give_back(sender, sender.waiting.front());
}

void Sources::hear(std::uint32_t connection, const chunk::Pair& answer) {
  const auto found = senders_.find(connection);
  if (found == senders_.end()) return;
  Sender& sender = found->second;
  const auto asker = std::ranges::find(sender.sources, std::uint64_t{answer.serial}, &Source::serial);
  if (asker == sender.sources.end() || asker->pair == nullptr) return;
  Source& source = *asker;
  settle(sender, source, answer.placed);
  if (source.pair == nullptr) return;
  if (answer.step != Step::open)
    return close(sender, source, answer.step == Step::closed ? Phase::closed : Phase::failed);
  if (source.phase != Phase::inviting || !source.device->knows_way_to(answer.name)) return;
  if (!source.pair->connect(answer.name)) return close(sender, source, Phase::failed);
  source.phase = Phase::ready;
  source.check_at = never;
  make_due(sender);
  adopt_pushes(connection);
}

void Sources::adopt_pushes(std::uint32_t connection) {
  state_.connections.at(connection).pushing.for_each(state_.shares, [&](std::uint32_t share) {
    state_.shares.at(share).pushing.for_each(state_.pushes, [&](std::uint32_t push) {
      if (take(push)) turns::withdraw_push(state_, push);
    });
  });
}

void Sources::handle(Label label, hw::RdmaEvent::Kind kind, const Note* note) {
  const auto found = senders_.find(label.connection);
  Source* const open = found == senders_.end() ? nullptr : find_open(found->second.sources, label);
  if (open == nullptr) return;
  Sender& sender = found->second;
  Source& source = *open;
  if (kind == hw::RdmaEvent::Kind::revoked) {
    --source.revoking;
    if (sender.has_offers()) make_due(sender);
    return;
  }
  if (note != nullptr && note->kind == Note::Kind::placed) return settle(sender, source, note->piece + 1);
  const bool granted = note != nullptr && note->kind == Note::Kind::grant && source.under_way(note->piece) &&
                       source.device->limits().prefers_writing;
  if (!granted || !source.pair->write(*source.piece(note->piece).memory, {note->address, note->key}) ||
      !source.send({.kind = Note::Kind::written, .piece = note->piece})) {
    close(sender, source, Phase::failed);
  }
}

// A listener that stops another push may close the pair, which leaves nothing under way.
void Sources::settle(Sender& sender, Source& source, std::uint64_t placed) {
  while (source.ended < std::min(placed, source.begun)) {
    Piece& piece = source.piece(source.ended++);
    if (!piece.memory->revoke()) ++source.revoking;
    piece.memory.reset();
    source.failures = 0;
    source.counters(state_).rdma_tx_bytes.add(piece.size);
    make_due(sender);
    recovery_.confirm_bulk(piece.push, piece.offset, piece.size);
  }
}

void Sources::make_due(Sender& sender) {
  if (!std::exchange(sender.due, true)) due_.push_back(sender.connection);
}

void Sources::check_after(Source& source, Instant time) {
  source.check_at = time;
  next_check_ = std::min(next_check_, time);
}

std::size_t Sources::transmit(Instant now) {
  if (now >= next_check_) {
    next_check_ = never;
    for (auto& [connection, sender] : senders_) {
      for (Source& source : sender.sources) {
        if (now >= source.check_at) check(sender, source, now);
        next_check_ = std::min(next_check_, source.check_at);
      }
    }
  }
  std::size_t work = 0;
  for (; !due_.empty(); ++work) {
    const auto found = senders_.find(due_.back());
    due_.pop_back();
    if (found == senders_.end()) continue;
    found->second.due = false;
    serve(found->second, now);
  }
  return work;
}

void Sources::serve(Sender& sender, Instant now) {
  if (!sender.waiting.empty()) want_pairs(sender);
  for (Source& source : sender.sources) prepare(sender, source, now);
  while (sender.has_offers() && offer_next(sender)) {
  }
  for (Source& source : sender.sources) {
    if (source.begun == source.ended || source.check_at != never) continue;
    source.ended_at_check = source.ended;
    check_after(source, now + check_interval);
  }
}

void Sources::prepare(Sender& sender, Source& source, Instant now) {
  if (source.phase == Phase::wanted) {
    if (!source.open(devices_, {sender.connection, ++pairs_made_ & 0x7fff'ffffU, 1}))
      return close(sender, source, Phase::failed);
    // From the clock, so that a daemon's successor carries on above its predecessor.
    source.serial = last_serial_ = std::max<std::uint64_t>(last_serial_ + 1, now.time_since_epoch().count());
    source.phase = Phase::inviting;
    source.invitations = 0;
    invite(sender, source, now);
  } else if (source.phase == Phase::failed) {
    source.phase = Phase::resting;
    check_after(source, now + first_rest * (1U << source.failures));
    if (source.failures < most_doublings) ++source.failures;
  } else if (source.phase == Phase::ready && !usable(source.path)) {
    close(sender, source, Phase::closed);
  }
}

void Sources::invite(Sender& sender, Source& source, Instant now) {
  if (source.invitations == most_invitations) return close(sender, source, Phase::failed);
  tx_.transmit(source.path, {.step = Step::invite, .serial = source.serial, .name = source.pair->name()},
               now);
  check_after(source, now + first_retry * (1U << source.invitations++));
}

void Sources::check(Sender& sender, Source& source, Instant now) {
  source.check_at = never;
  if (source.phase == Phase::resting) {
    source.phase = Phase::closed;
  } else if (!usable(source.path)) {
    close(sender, source, Phase::closed);
  } else if (source.phase == Phase::inviting) {
    invite(sender, source, now);
  } else if (source.begun != source.ended) {
    make_due(sender);
    if (source.ended != source.ended_at_check) return;
    // The other end may have closed, and said so in vain. Or the rail has failed, which only frames find out.
    tx_.transmit(source.path, {.step = Step::ask, .serial = source.serial}, now);
    state_.paths.at(source.path).probe_due = true;
    state_.prompt(source.path);
  }
}

// A piece is better kept for a fast pair that is full than given to one that is far slower.
Sources::Source* Sources::quickest(Sender& sender) const {
  const auto time_for_another = [&](const Source& source) {
    const hw::RailInfo& rail = state_.rails[state_.paths.at(source.path).rail].driver->info();
    return static_cast<double>(source.begun - source.ended + 1) / std::max(rail.megabits_per_second, 1U);
  };
  Source* best = nullptr;
  for (Source& source : sender.sources) {
    if (source.phase != Phase::ready) continue;
    if (best == nullptr || time_for_another(source) < time_for_another(*best)) best = &source;
  }
  return best != nullptr && best->begun - best->ended < window ? best : nullptr;
}

// The sender has something to offer. Its size may be more than a piece.
Sources::Stretch Sources::next_stretch(const Sender& sender) const {
  if (!sender.again.empty()) return sender.again.back();
  const Push& push = state_.pushes.at(sender.waiting.front());
  return {state_.pushes.id_at(sender.waiting.front()), push.sent, push.bytes.size() - push.sent};
}

// Takes that much of the next stretch off the sender's lists. A piece is always cut the same way again.
void Sources::pass(Sender& sender, std::uint64_t size) {
  if (!sender.again.empty()) return sender.again.pop_back();
  const std::uint32_t index = sender.waiting.pop_front(state_.pushes);
  Push& push = state_.pushes.at(index);
  push.sent += size;
  if (push.sent != push.bytes.size()) sender.waiting.push_back(state_.pushes, index);
}

// False if nothing more can be offered for now.
bool Sources::offer_next(Sender& sender) {
  Source* const source = quickest(sender);
  if (source == nullptr) return false;
  const Stretch next = next_stretch(sender);
  const Push& push = state_.pushes[next.push];
  const Channel& channel = state_.channels.at(push.channel);
  if (channel.connection == no_index) {
    pass(sender, next.size);
    return true;
  }

  const bool writes = source->device->limits().prefers_writing;
  Note offer{.kind = writes ? Note::Kind::offer_to_write : Note::Kind::offer_to_read,
             .piece = source->begun,
             .place = {index_of(channel.remote), push.sink, push.sink_offset + next.offset}};
  using Use = hw::Registration::Use;
  const Bytes body = cut(push.bytes.subspan(next.offset, next.size), devices_.limits(), offer);
  auto memory =
      devices_.enrol(*source->device, *source->pair, body, writes ? Use::write_from : Use::peer_reads);
  if (memory == nullptr) {
    // Perhaps too much is pinned, and those under way will make room.
    if (sender.busy()) return false;
    source->counters(state_).rdma_fallbacks.add();
    give_back(sender, index_of(next.push));
    return true;
  }
  if (!writes) offer.set_key(*memory);

  source->piece(source->begun++) = {{next.push, next.offset, offer.size()}, std::move(memory)};
  pass(sender, offer.size());
  if (!source->send(offer)) close(sender, *source, Phase::failed);
  return true;
}

}  // namespace sluice::dataplane::rdma
