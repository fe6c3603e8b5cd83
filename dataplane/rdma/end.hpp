// What the sending and the receiving end of a pair have in common.
#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <memory>

#include "dataplane/rdma/devices.hpp"
#include "dataplane/rdma/notes.hpp"
#include "dataplane/wire/state.hpp"

namespace sluice::dataplane::rdma {

// Names a pair to its driver. Events can outlast a pair, so each has a number of its own.
struct Label {
  std::uint32_t connection = 0;
  std::uint32_t number : 31 = 0;
  std::uint32_t sends : 1 = 0;

  friend bool operator==(const Label&, const Label&) = default;
};
static_assert(sizeof(Label) == sizeof(std::uint64_t));

// `Piece` has a registration named `memory`.
template <class Piece>
struct End {
  End(std::uint32_t on_path, hw::Rdma* its_device) : path(on_path), device(its_device) {}
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() { close(); }

  // False if the path's device has no pair to give.
  bool open(Devices& devices, Label next) {
    label = next;
    begun = ended = 0;
    if (device != nullptr) pair = devices.open_pair(*device, std::bit_cast<std::uint64_t>(label));
    return pair != nullptr;
  }

  // On return the device touches none of the pieces again. Their other fields stay as they are.
  void close() {
    if (pair != nullptr) pair->halt();
    for (Piece& each : pieces) each.memory.reset();
    pair.reset();
  }

  [[nodiscard]] bool send(const Note& note) const { return pair->send(std::as_bytes(std::span(&note, 1))); }

  [[nodiscard]] bool under_way(std::uint64_t number) const { return number >= ended && number < begun; }
  Piece& piece(std::uint64_t number) { return pieces[number % window]; }

  template <class Test>
  [[nodiscard]] bool any_piece(Test test) {
    for (std::uint64_t number = ended; number < begun; ++number) {
      if (test(piece(number))) return true;
    }
    return false;
  }

  [[nodiscard]] FrameCounters& counters(State& state) const {
    return state.rails[state.paths.at(path).rail].counters;
  }

  std::uint32_t path;
  hw::Rdma* device;
  Label label;
  std::uint64_t serial = 0;  // of the sender's invitation; later ones are larger
  std::unique_ptr<hw::RdmaPair> pair;
  std::uint64_t begun = 0;
  std::uint64_t ended = 0;
  std::array<Piece, window> pieces;
};

// A connection's end on that path, which is added if there is none.
template <class Each>
Each& end_on(std::list<Each>& ends, std::uint32_t path, const Devices& devices) {
  const auto found = std::ranges::find(ends, path, &Each::path);
  return found != ends.end() ? *found : ends.emplace_back(path, devices.on_path(path));
}

// Null if that pair has closed.
template <class Each>
Each* find_open(std::list<Each>& ends, Label label) {
  const auto found = std::ranges::find(ends, label, &Each::label);
  return found != ends.end() && found->pair != nullptr ? &*found : nullptr;
}

}  // namespace sluice::dataplane::rdma
