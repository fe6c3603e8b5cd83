// A doubly linked list threaded through the values of a SlotTable, by index.
#pragma once

#include <cstdint>
#include <utility>

namespace sluice {

inline constexpr std::uint32_t no_index = ~std::uint32_t{0};

struct ListLinks {
  static constexpr std::uint32_t unlisted = no_index - 1;

  std::uint32_t previous = unlisted;
  std::uint32_t next = no_index;

  [[nodiscard]] bool listed() const { return previous != unlisted; }
};

// `Member` points to the value's ListLinks. Through those, a value is on one list at a time.
template <auto Member>
class IndexList {
 public:
  [[nodiscard]] bool empty() const { return head_ == no_index; }
  [[nodiscard]] std::uint32_t front() const { return head_; }

  // Does nothing if the value is listed already.
  template <class Table>
  void push_back(const Table& table, std::uint32_t index) {
    ListLinks& links = table.at(index).*Member;
    if (links.listed()) return;
    links = {.previous = tail_, .next = no_index};
    (tail_ == no_index ? head_ : (table.at(tail_).*Member).next) = index;
    tail_ = index;
  }

  // The value must be listed.
  template <class Table>
  void move_to_front(const Table& table, std::uint32_t index) {
    if (index == head_) return;
    erase(table, index);
    table.at(index).*Member = {.previous = no_index, .next = head_};
    (table.at(head_).*Member).previous = index;
    head_ = index;
  }

  // The value must not be listed, and the `earlier` one must.
  template <class Table>
  void insert_after(const Table& table, std::uint32_t earlier, std::uint32_t index) {
    const std::uint32_t next = std::exchange((table.at(earlier).*Member).next, index);
    table.at(index).*Member = {.previous = earlier, .next = next};
    (next == no_index ? tail_ : (table.at(next).*Member).previous) = index;
  }

  // Does nothing if the value is not listed.
  template <class Table>
  void erase(const Table& table, std::uint32_t index) {
    ListLinks& links = table.at(index).*Member;
    if (!links.listed()) return;
    (links.previous == no_index ? head_ : (table.at(links.previous).*Member).next) = links.next;
    (links.next == no_index ? tail_ : (table.at(links.next).*Member).previous) = links.previous;
    links = {};
  }

  template <class Table>
  std::uint32_t pop_front(const Table& table) {
    const std::uint32_t index = head_;
    erase(table, index);
    return index;
  }

  // `visit(index)` may erase the value that it is given, and no other.
  template <class Table, class Visit>
  void for_each(const Table& table, Visit visit) const {
    for (std::uint32_t index = head_; index != no_index;) {
      const std::uint32_t next = (table.at(index).*Member).next;
      visit(index);
      index = next;
    }
  }

 private:
  std::uint32_t head_ = no_index;
  std::uint32_t tail_ = no_index;
};

}  // namespace sluice
