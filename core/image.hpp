// What the images that one daemon hands to the next have in common. An image is a struct with a `serialize`
// member, and holds ids but no pointers.
#pragma once

#include <cstdint>
#include <source_location>
#include <string>
#include <vector>

#include "core/bytes.hpp"
#include "core/error.hpp"
#include "core/slot_table.hpp"

namespace sluice {

// Of a SlotTable's slots, so that ids keep their meaning and stale ones stay stale.
using Generations = std::vector<std::uint32_t>;

inline void require_intact(bool condition, std::source_location where = std::source_location::current()) {
  if (condition) return;
  fail(Errc::protocol_violation,
       "the state that was handed over is damaged (check {}); restart the daemon instead", where.line());
}

// Images list a table's live slots in order, so each is filled once.
template <class Id, class T, class Image>
void restore_slots(SlotTable<Id, T>& table, const Generations& slots, const std::vector<Image>& images) {
  table.restore(slots);
  require_intact(table.size() == images.size());
  auto next = images.begin();
  table.for_each([&](Id id, T&) { require_intact(id == next++->id); });
}

inline Bytes from_blob(const std::string& text) { return std::as_bytes(std::span(text)); }
inline std::string to_blob(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Where some bytes were in the old process.
struct OldPlace {
  std::uint64_t address = 0;
  std::uint64_t size = 0;

  static OldPlace of(Bytes bytes) { return {reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size()}; }
  void serialize(auto& archive) { archive(address, size); }
};

}  // namespace sluice
