// Messages that wait for their receive. One is indexed under a shape only when a search of that shape
// passes over it, so messages taken in order are never hashed, and none is passed over twice.
#pragma once

#include <cstdint>
#include <vector>

#include "core/slot_table.hpp"
#include "matching/keyed_queues.hpp"
#include "matching/record.hpp"

namespace sluice::matching {

class UnexpectedQueue {
 public:
  struct Entry;

 private:
  enum class MarkId : std::uint64_t {};

  // A message's place in one index.
  struct Mark : KeyedEntry {
    Entry* entry = nullptr;  // null while it is unused
  };

  struct ExtraMark : Mark {
    ExtraMark* sibling;
    std::uint32_t index;
  };

 public:
  struct Entry : Hook {
    Mark mark;  // most messages need no other, and a search that finds this one has the message at hand
    ExtraMark* extra_marks = nullptr;
    Envelope envelope;
    std::uint32_t source = 0;
  };

  [[nodiscard]] bool empty() const { return arrivals_.empty(); }
  void add(Entry& entry) { arrivals_.push_back(entry); }
  void erase(Entry& entry);

  // The earliest that matches, or null.
  Entry* find(const Wanted& wanted);

  // `visit(entry)` may erase the entry that it is given.
  template <class Visit>
  void for_each(Visit visit) {
    for (Entry* entry = arrivals_.front(); entry != nullptr;) {
      visit(*std::exchange(entry, arrivals_.after(*entry)));
    }
  }

 private:
  struct Index {
    Shape shape;
    Entry* last = nullptr;  // it and all before it are marked
  };

  std::size_t index_for(const Shape& shape);
  Mark& new_mark(Entry& entry);
  void unmark(Entry& entry);

  List<Entry> arrivals_;
  KeyedQueues queues_;
  SlotTable<MarkId, ExtraMark> extra_marks_;
  std::vector<Index> indices_;
};

}  // namespace sluice::matching
