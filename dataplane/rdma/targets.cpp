#include "dataplane/rdma/targets.hpp"

namespace sluice::dataplane::rdma {

void Targets::hear(std::uint32_t path, const chunk::Pair& question, Instant now) {
  const std::uint32_t connection = state_.paths.at(path).connection;
  Target& target = end_on(targets_[connection], path, devices_);
  if (question.serial < target.serial) return;
  if (question.serial > target.serial && question.step == Step::ask) {
    // It was this daemon's predecessor that knew of it.
    return tx_.transmit(path, {.step = Step::closed, .serial = question.serial}, now);
  }
  if (question.serial > target.serial) {
    if (target.device != nullptr && !target.device->knows_way_to(question.name))
      return;  // it will invite again
    target.close();
    target.serial = question.serial;
    const bool opened = target.open(devices_, {connection, ++pairs_made_ & 0x7fff'ffffU, 0});
    target.step = Step::open;
    target.told = 0;
    if (!opened || !target.pair->connect(question.name)) close(target, Step::failed);
  }
  if (target.serial != 0) make_due(target);
}

void Targets::release(std::uint32_t index) {
  const auto found = targets_.find(state_.sinks.at(index).offloaded_on);
  if (found == targets_.end()) return;
  const SinkId id = state_.sinks.id_at(index);
  for (Target& target : found->second) {
    if (target.any_piece([&](const Piece& piece) { return piece.sink == id; })) close(target, Step::closed);
  }
}

void Targets::fall_back() {
  for (auto& [connection, targets] : targets_) {
    for (Target& target : targets) {
      if (target.pair != nullptr) close(target, Step::closed);
    }
  }
}

void Targets::close(Target& target, Step step) {
  target.close();
  target.begun = target.ended;
  target.step = step;
  make_due(target);
}

void Targets::handle(Label label, hw::RdmaEvent::Kind kind, const Note* note) {
  const auto found = targets_.find(label.connection);
  Target* const open = found == targets_.end() ? nullptr : find_open(found->second, label);
  if (open == nullptr) return;
  Target& target = *open;
  bool good = false;
  if (kind == hw::RdmaEvent::Kind::read) {
    good = finish_oldest(target, Piece::Phase::reading);
  } else if (kind == hw::RdmaEvent::Kind::revoked) {
    good = finish_oldest(target, Piece::Phase::revoking);
  } else if (note != nullptr && note->kind == Note::Kind::written) {
    good = finish_oldest(target, Piece::Phase::granted);
  } else if (note != nullptr && note->kind <= Note::Kind::offer_to_write) {
    good = accept(target, *note);
  }
  if (good) settle(target);
  if (!good || !start_waiting(target)) close(target, Step::failed);
}

bool Targets::accept(Target& target, const Note& offer) {
  const hw::RdmaLimits& limits = target.device->limits();
  if (offer.piece != target.begun || target.begun - target.ended == window || offer.body_size == 0 ||
      offer.body_size > limits.chunk_bytes || offer.head_size > offer.head.size() ||
      offer.tail_size > offer.tail.size()) {
    return false;
  }
  const SinkId id = delivery_.find_sink(target.label.connection, offer.place, offer.size());
  Piece& piece = target.piece(target.begun++);
  piece = {.sink = id, .offset = offer.place.offset, .size = offer.size()};
  if (id == SinkId{}) return true;

  Sink& sink = state_.sinks[id];
  const MutableBytes whole = sink.buffer.subspan(piece.offset, piece.size);
  const MutableBytes body = whole.subspan(offer.head_size, offer.body_size);
  const bool aligned = (reinterpret_cast<std::uintptr_t>(body.data()) | body.size()) % limits.alignment == 0;
  if (!aligned || !sink.has_room_at(piece.offset)) return false;
  sink.offloaded_on = target.label.connection;
  copy_bytes(whole.data(), offer.head.data(), offer.head_size);
  copy_bytes(whole.last(offer.tail_size).data(), offer.tail.data(), offer.tail_size);
  piece.phase = Piece::Phase::waiting;
  piece.body = body;
  if (offer.kind == Note::Kind::offer_to_read) piece.source = hw::RemoteKey{offer.address, offer.key};
  return true;
}

bool Targets::start_waiting(Target& target) {
  using Use = hw::Registration::Use;
  for (std::uint64_t number = target.ended; number != target.begun; ++number) {
    Piece& piece = target.piece(number);
    if (piece.phase != Piece::Phase::waiting) continue;
    piece.memory = devices_.enrol(*target.device, *target.pair, piece.body,
                                  piece.source ? Use::read_into : Use::peer_writes);
    // Perhaps too much is pinned, and those before it will make room.
    if (piece.memory == nullptr) return number != target.ended;
    piece.phase = piece.source ? Piece::Phase::reading : Piece::Phase::granted;
    Note grant{.kind = Note::Kind::grant, .piece = number};
    grant.set_key(*piece.memory);
    if (!(piece.source ? target.pair->read(*piece.memory, *piece.source) : target.send(grant))) return false;
  }
  return true;
}

bool Targets::finish_oldest(Target& target, Piece::Phase phase) {
  return target.any_piece([&](Piece& piece) {
    if (piece.phase != phase) return false;
    // The buffer goes back to its owner only once the peer can write no more.
    const bool done = phase == Piece::Phase::revoking || piece.memory->revoke();
    piece.phase = done ? Piece::Phase::moved : Piece::Phase::revoking;
    return true;
  });
}

// A listener that closes another sink may close the pair, which leaves nothing under way.
void Targets::settle(Target& target) {
  while (target.ended != target.begun && target.piece(target.ended).phase == Piece::Phase::moved) {
    const std::uint64_t number = target.ended++;
    Piece& piece = target.piece(number);
    piece.memory.reset();
    if (!target.send({.kind = Note::Kind::placed, .piece = number})) close(target, Step::failed);
    if (piece.sink == SinkId{}) continue;
    target.counters(state_).rdma_rx_bytes.add(piece.size);
    if (!delivery_.placed(piece.sink, piece.offset, piece.size)) continue;
    // The application may now close its channel, and that frame must not overtake the notes. So frames say
    // them again first.
    for (Target& each : targets_.at(target.label.connection)) {
      if (each.ended != each.told) make_due(each);
    }
  }
}

void Targets::make_due(Target& target) {
  if (!std::exchange(target.due, true)) due_.push_back(target.label.connection);
}

std::size_t Targets::transmit(Instant now) {
  for (const std::uint32_t connection : due_) {
    const auto found = targets_.find(connection);
    if (found == targets_.end()) continue;
    for (Target& target : found->second) {
      if (!std::exchange(target.due, false)) continue;
      target.told = target.ended;
      tx_.transmit(state_.connections.at(connection).lead,
                   {.step = target.step,
                    .serial = target.serial,
                    .placed = target.ended,
                    .name = target.pair != nullptr ? target.pair->name() : hw::PairName{}},
                   now);
    }
  }
  const std::size_t work = due_.size();
  due_.clear();
  return work;
}

}  // namespace sluice::dataplane::rdma
