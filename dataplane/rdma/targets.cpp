#include "dataplane/rdma/targets.hpp"

namespace sluice::dataplane::rdma {

void Targets::hear(std::uint32_t path, const chunk::Pair& question, Instant now) {
  const std::uint32_t connection = state_.paths.at(path).connection;
  Target& target = targets_[connection];
  if (question.serial < target.serial) return;
  if (question.serial > target.serial && question.step == Step::ask) {
    // It was this daemon's predecessor that knew of it.
    return tx_.transmit(path, {.step = Step::closed, .serial = question.serial}, now);
  }
  if (question.serial > target.serial) {
    target.close();
    target.serial = question.serial;
    const bool opened = target.open(state_, path, {connection, ++pairs_made_ & 0x7fff'ffffU, 0});
    target.step = Step::open;
    if (!opened || !target.pair->connect(question.name)) close(target, Step::failed);
  }
  if (target.path != no_index) make_due(target);
}

void Targets::release(std::uint32_t index) {
  const auto found = targets_.find(state_.sinks.at(index).offloaded_on);
  if (found == targets_.end() || found->second.pair == nullptr) return;
  const SinkId id = state_.sinks.id_at(index);
  if (found->second.any_piece([&](const Piece& piece) { return piece.sink == id; })) {
    close(found->second, Step::closed);
  }
}

void Targets::fall_back() {
  for (auto& [connection, target] : targets_) {
    if (target.pair != nullptr) close(target, Step::closed);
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
  if (found == targets_.end() || found->second.pair == nullptr || found->second.label != label) return;
  Target& target = found->second;
  bool good = false;
  if (kind == hw::RdmaEvent::Kind::read) {
    good = finish_oldest(target, Piece::Phase::reading);
  } else if (note != nullptr && note->kind == Note::Kind::written) {
    good = finish_oldest(target, Piece::Phase::granted);
  } else if (note != nullptr && note->kind <= Note::Kind::offer_to_write) {
    good = accept(target, *note);
  }
  good ? settle(target) : close(target, Step::failed);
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
  const bool reads = offer.kind == Note::Kind::offer_to_read;
  using Use = hw::Registration::Use;
  piece.memory = target.pair->enrol(body, reads ? Use::read_into : Use::peer_writes);
  if (piece.memory == nullptr) return false;
  sink.offloaded_on = target.label.connection;
  copy_bytes(whole.data(), offer.head.data(), offer.head_size);
  copy_bytes(whole.last(offer.tail_size).data(), offer.tail.data(), offer.tail_size);

  piece.phase = reads ? Piece::Phase::reading : Piece::Phase::granted;
  if (reads) return target.pair->read(*piece.memory, {offer.address, offer.key});
  Note grant{.kind = Note::Kind::grant, .piece = offer.piece};
  grant.set_key(*piece.memory);
  return target.send(grant);
}

bool Targets::finish_oldest(Target& target, Piece::Phase phase) {
  return target.any_piece([&](Piece& piece) {
    if (piece.phase != phase) return false;
    piece.phase = Piece::Phase::moved;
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
    // The application may now close its channel, and that frame must not overtake the note. So a frame says
    // it again first.
    if (delivery_.placed(piece.sink, piece.offset, piece.size)) make_due(target);
  }
}

void Targets::make_due(Target& target) {
  if (!std::exchange(target.due, true)) due_.push_back(target.label.connection);
}

std::size_t Targets::transmit(Instant now) {
  for (const std::uint32_t connection : due_) {
    const auto found = targets_.find(connection);
    if (found == targets_.end() || !std::exchange(found->second.due, false)) continue;
    const Target& target = found->second;
    tx_.transmit(state_.connections.at(connection).lead,
                 {.step = target.step,
                  .serial = target.serial,
                  .placed = target.ended,
                  .name = target.pair != nullptr ? target.pair->name() : hw::PairName{}},
                 now);
  }
  const std::size_t work = due_.size();
  due_.clear();
  return work;
}

}  // namespace sluice::dataplane::rdma
