#include "dataplane/rdma/mover.hpp"

namespace sluice::dataplane::rdma {

std::unique_ptr<Mover> Mover::make(State& state, Delivery& delivery, Recovery& recovery, Transmitter& tx) {
  if (!state.config.rdma || state.config.keys) return nullptr;
  auto mover = std::make_unique<Mover>(state, delivery, recovery, tx);
  return mover->devices_.all().empty() ? nullptr : std::move(mover);
}

std::size_t Mover::receive() {
  std::size_t work = 0;
  devices_.tend();
  for (hw::Rdma* const device : devices_.all()) {
    for (const hw::RdmaEvent& event : device->poll()) {
      const auto label = std::bit_cast<Label>(event.pair);
      Note note;
      Bytes bytes(event.note.data(), event.size);
      const Note* const heard =
          event.kind == hw::RdmaEvent::Kind::note && sluice::take(bytes, note) ? &note : nullptr;
      label.sends != 0 ? sources_.handle(label, event.kind, heard)
                       : targets_.handle(label, event.kind, heard);
      ++work;
    }
  }
  return work;
}

void Mover::fall_back() {
  sources_.fall_back();
  targets_.fall_back();
}

void Mover::forget(std::uint32_t connection) {
  sources_.forget(connection);
  targets_.forget(connection);
}

void Mover::hear(std::uint32_t path, const chunk::Pair& signal, Instant now) {
  if (signal.step <= chunk::Pair::Step::ask) return targets_.hear(path, signal, now);
  sources_.hear(state_.paths.at(path).connection, signal);
}

}  // namespace sluice::dataplane::rdma
