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

std::uint32_t Sources::choose_path(std::uint32_t connection) const {
  for (const std::uint32_t index : state_.connections.at(connection).paths()) {
    const Path& path = state_.paths.at(index);
    if (path.up() && state_.rails[path.rail].driver->rdma() != nullptr) return index;
  }
  return no_index;
}

bool Sources::is_large(const Push& push, std::uint32_t path) const {
  const hw::RdmaLimits& limits = state_.rails[state_.paths.at(path).rail].driver->rdma()->limits();
  return push.bytes.size() - push.sent >= std::max(limits.least_bytes, 2 * limits.alignment);
}

bool Sources::take(std::uint32_t index) {
  Push& push = state_.pushes.at(index);
  const std::uint32_t connection = state_.channels.at(push.channel).connection;
  const std::uint32_t path = choose_path(connection);
  if (path == no_index || !is_large(push, path)) return false;
  Source& source = sources_[connection];
  source.label.connection = connection;
  if (source.phase == Phase::closed) source.phase = Phase::wanted;
  make_due(source);
  // Frames carry it meanwhile.
  if (source.phase != Phase::ready || !is_large(push, source.path)) return false;
  push.offloaded_on = connection;
  source.waiting.push_back(state_.pushes, index);
  return true;
}

// A key that was revoked may be given out again, so only the end of the pair stops a late read for certain.
void Sources::release(std::uint32_t index) {
  const auto found = sources_.find(state_.pushes.at(index).offloaded_on);
  if (found == sources_.end()) return;
  Source& source = found->second;
  source.waiting.erase(state_.pushes, index);
  const PushId id = state_.pushes.id_at(index);
  if (source.any_piece([&](const Piece& piece) { return piece.push == id; })) close(source, Phase::closed);
}

void Sources::fall_back() {
  for (auto& [connection, source] : sources_) close(source, Phase::closed);
}

void Sources::give_back(Source& source, std::uint32_t index) {
  Push& push = state_.pushes.at(index);
  source.waiting.erase(state_.pushes, index);
  push.offloaded_on = no_index;
  const std::uint32_t connection = state_.channels.at(push.channel).connection;
  if (connection == no_index) return;
  turns::queue_push(state_, index);
  state_.wake(state_.connections.at(connection));
}

void Sources::close(Source& source, Phase next) {
  source.close();
  if (source.begun != source.ended || next == Phase::failed) {
    if (source.path != no_index) source.counters(state_).rdma_fallbacks.add();
  }
  for (; source.begun != source.ended; --source.begun) {
    const Piece& piece = source.piece(source.begun - 1);
    state_.pushes[piece.push].sent = piece.offset;
    give_back(source, index_of(piece.push));
  }
  while (!source.waiting.empty()) give_back(source, source.waiting.front());
  source.phase = next;
  source.check_at = never;
  if (next == Phase::failed) make_due(source);
}

void Sources::hear(std::uint32_t connection, const chunk::Pair& answer) {
  const auto found = sources_.find(connection);
  if (found == sources_.end() || found->second.pair == nullptr || found->second.serial != answer.serial)
    return;
  Source& source = found->second;
  settle(source, answer.placed);
  if (source.pair == nullptr) return;
  if (answer.step != Step::open)
    return close(source, answer.step == Step::closed ? Phase::closed : Phase::failed);
  if (source.phase != Phase::inviting) return;
  if (!source.pair->connect(answer.name)) return close(source, Phase::failed);
  source.phase = Phase::ready;
  source.check_at = never;
  adopt_pushes(source);
}

void Sources::adopt_pushes(Source& source) {
  state_.connections.at(source.label.connection).pushing.for_each(state_.shares, [&](std::uint32_t share) {
    state_.shares.at(share).pushing.for_each(state_.pushes, [&](std::uint32_t push) {
      if (take(push)) turns::withdraw_push(state_, push);
    });
  });
}

void Sources::handle(Label label, const Note* note) {
  const auto found = sources_.find(label.connection);
  if (found == sources_.end() || found->second.pair == nullptr || found->second.label != label) return;
  Source& source = found->second;
  if (note != nullptr && note->kind == Note::Kind::placed) return settle(source, note->piece + 1);
  const bool granted = note != nullptr && note->kind == Note::Kind::grant && source.under_way(note->piece) &&
                       source.device->limits().prefers_writing;
  if (!granted || !source.pair->write(*source.piece(note->piece).memory, {note->address, note->key}) ||
      !source.send({.kind = Note::Kind::written, .piece = note->piece})) {
    close(source, Phase::failed);
  }
}

// A listener that stops another push may close the pair, which leaves nothing under way.
void Sources::settle(Source& source, std::uint64_t placed) {
  while (source.ended < std::min(placed, source.begun)) {
    Piece& piece = source.piece(source.ended++);
    piece.memory.reset();
    source.failures = 0;
    source.counters(state_).rdma_tx_bytes.add(piece.size);
    make_due(source);
    recovery_.confirm_bulk(piece.push, piece.offset, piece.size);
  }
}

void Sources::make_due(Source& source) {
  if (!std::exchange(source.due, true)) due_.push_back(source.label.connection);
}

void Sources::check_after(Source& source, Instant time) {
  source.check_at = time;
  next_check_ = std::min(next_check_, time);
}

std::size_t Sources::transmit(Instant now) {
  if (now >= next_check_) {
    next_check_ = never;
    for (auto& [connection, source] : sources_) {
      if (now >= source.check_at) check(source, now);
      next_check_ = std::min(next_check_, source.check_at);
    }
  }
  std::size_t work = 0;
  for (; !due_.empty(); ++work) {
    const auto found = sources_.find(due_.back());
    due_.pop_back();
    if (found == sources_.end()) continue;
    found->second.due = false;
    serve(found->second, now);
  }
  return work;
}

void Sources::serve(Source& source, Instant now) {
  if (source.phase == Phase::wanted) {
    const std::uint32_t path = choose_path(source.label.connection);
    const Label label{source.label.connection, ++pairs_made_ & 0x7fff'ffffU, 1};
    if (path == no_index || !source.open(state_, path, label)) return close(source, Phase::failed);
    // From the clock, so that a daemon's successor carries on above its predecessor.
    source.serial = last_serial_ = std::max<std::uint64_t>(last_serial_ + 1, now.time_since_epoch().count());
    source.phase = Phase::inviting;
    source.invitations = 0;
    invite(source, now);
  } else if (source.phase == Phase::failed) {
    source.phase = Phase::resting;
    check_after(source, now + first_rest * (1U << source.failures));
    if (source.failures < most_doublings) ++source.failures;
  }
  while (source.phase == Phase::ready && !source.waiting.empty() && source.begun - source.ended < window &&
         offer_next(source)) {
  }
  if (source.begun != source.ended && source.check_at == never) {
    source.ended_at_check = source.ended;
    check_after(source, now + check_interval);
  }
}

void Sources::invite(Source& source, Instant now) {
  if (source.invitations == most_invitations) return close(source, Phase::failed);
  tx_.transmit(source.path, {.step = Step::invite, .serial = source.serial, .name = source.pair->name()},
               now);
  check_after(source, now + first_retry * (1U << source.invitations++));
}

void Sources::check(Source& source, Instant now) {
  source.check_at = never;
  if (source.phase == Phase::resting) {
    source.phase = Phase::closed;
  } else if (!state_.paths.at(source.path).up()) {
    close(source, Phase::closed);
  } else if (source.phase == Phase::inviting) {
    invite(source, now);
  } else if (source.begun != source.ended) {
    make_due(source);
    if (source.ended != source.ended_at_check) return;
    // The other end may have closed, and said so in vain. Or the rail has failed, which only frames find out.
    tx_.transmit(source.path, {.step = Step::ask, .serial = source.serial}, now);
    state_.paths.at(source.path).probe_due = true;
    state_.prompt(source.path);
  }
}

// False if nothing more can be offered for now.
bool Sources::offer_next(Source& source) {
  const std::uint32_t index = source.waiting.front();
  Push& push = state_.pushes.at(index);
  const Channel& channel = state_.channels.at(push.channel);
  if (channel.connection == no_index) {
    source.waiting.erase(state_.pushes, index);
    return true;
  }

  const hw::RdmaLimits& limits = source.device->limits();
  Note offer{.kind = limits.prefers_writing ? Note::Kind::offer_to_write : Note::Kind::offer_to_read,
             .piece = source.begun,
             .place = {index_of(channel.remote), push.sink, push.sink_offset + push.sent}};
  using Use = hw::Registration::Use;
  auto memory = source.pair->enrol(cut(push.bytes.subspan(push.sent), limits, offer),
                                   limits.prefers_writing ? Use::write_from : Use::peer_reads);
  if (memory == nullptr) {
    // Perhaps too much is pinned, and those under way will make room.
    if (source.begun != source.ended) return false;
    source.counters(state_).rdma_fallbacks.add();
    give_back(source, index);
    return true;
  }
  if (!limits.prefers_writing) offer.set_key(*memory);

  source.piece(source.begun++) = {state_.pushes.id_at(index), push.sent, offer.size(), std::move(memory)};
  push.sent += offer.size();
  source.waiting.erase(state_.pushes, index);
  if (push.sent != push.bytes.size()) source.waiting.push_back(state_.pushes, index);
  if (!source.send(offer)) close(source, Phase::failed);
  return true;
}

}  // namespace sluice::dataplane::rdma
