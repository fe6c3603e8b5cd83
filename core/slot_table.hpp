// A table of reusable slots, named by ids that carry a generation so that a stale id finds nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include "core/prefetch.hpp"

namespace sluice {

// Ids are 64-bit enums: the slot's index below, its generation above. Zero is never an id.
template <class Id>
constexpr std::uint32_t index_of(Id id) {
  return static_cast<std::uint32_t>(static_cast<std::uint64_t>(id));
}

// Values never move, so references stay good while the table grows.
template <class Id, class T>
class SlotTable {
 public:
  explicit SlotTable(std::uint32_t first_generation = 0) : first_generation_(first_generation & ~1U) {}
  SlotTable(const SlotTable&) = delete;
  SlotTable& operator=(const SlotTable&) = delete;
  SlotTable(SlotTable&&) = delete;
  SlotTable& operator=(SlotTable&&) = delete;
  ~SlotTable() {
    for_each([](Id, T& value) { value.~T(); });
  }

  struct Entry {
    Id id;
    T& value;
  };

  template <class... Args>
  [[gnu::always_inline]] Entry emplace(Args&&... args) {
    const bool fresh = free_ == none;
    if (fresh && fresh_ == capacity_) grow();
    const std::uint32_t index = fresh ? fresh_ : free_;
    Slot& slot = slot_at(index);
    if constexpr (sizeof...(Args) == 0) {
      new (slot.storage.data()) T;
    } else {
      new (slot.storage.data()) T{std::forward<Args>(args)...};
    }
    if (fresh) {
      ++fresh_;
    } else {
      free_ = index_of(slot.word);
    }
    slot.advance(index);
    ++size_;
    return {slot.word, slot.value()};
  }

  // The slot must be live.
  void erase(Id id) { erase_at(index_of(id)); }
  void erase_at(std::uint32_t index) { erase_value(at(index)); }
  [[gnu::always_inline]] void erase_value(T& value) {
    Slot& slot = *reinterpret_cast<Slot*>(reinterpret_cast<std::byte*>(&value) - offsetof(Slot, storage));
    value.~T();
    slot.advance(std::exchange(free_, index_of(slot.word)));
    // Starting over hands slots out in address order again, which the processor can fetch ahead.
    if (--size_ == 0) {
      free_ = none;
      fresh_ = 0;
    }
  }

  // Safe for any bits at all.
  [[nodiscard]] T* find(Id id) const {
    if (index_of(id) >= capacity_) return nullptr;
    Slot& slot = slot_at(index_of(id));
    return slot.word == id ? &slot.value() : nullptr;
  }
  [[nodiscard]] T* find_at(std::uint32_t index) const {
    return index < capacity_ && slot_at(index).live() ? &at(index) : nullptr;
  }

  // The slot must be live.
  [[nodiscard]] T& at(std::uint32_t index) const { return slot_at(index).value(); }
  [[nodiscard]] T& operator[](Id id) const { return at(index_of(id)); }
  [[nodiscard]] Id id_at(std::uint32_t index) const { return make_id(index, slot_at(index).generation()); }

  [[nodiscard]] std::size_t size() const { return size_; }

  [[nodiscard]] std::vector<std::uint32_t> generations() const {
    std::vector<std::uint32_t> all(capacity_);
    for (std::uint32_t index = 0; index < capacity_; ++index) all[index] = slot_at(index).generation();
    return all;
  }

  // Makes an unused table one that had those `generations`, with default values in its live slots.
  void restore(std::span<const std::uint32_t> generations) {
    while (capacity_ < generations.size()) grow();
    for (auto index = static_cast<std::uint32_t>(generations.size()); index-- > 0;) {
      Slot& slot = slot_at(index);
      slot.word = make_id(index, generations[index]);
      if (slot.live()) {
        new (slot.storage.data()) T;
        if (size_++ == 0) fresh_ = index + 1;
      } else {
        slot.word = make_id(size_ != 0 ? std::exchange(free_, index) : none, generations[index]);
      }
    }
  }

  // `visit(id, value)` may erase any entry.
  template <class Visit>
  void for_each(Visit visit) const {
    for (std::uint32_t index = 0; index < fresh_; ++index) {
      if (slot_at(index).live()) visit(id_at(index), at(index));
    }
  }

 private:
  static constexpr std::uint32_t none = ~std::uint32_t{0};
  static constexpr std::uint32_t page_slots = 64;

  struct Slot {
    // A live slot's id, whose generation is odd. A free one has the next free index in place of its own.
    Id word;
    alignas(T) std::array<std::byte, sizeof(T)> storage;

    [[nodiscard]] std::uint32_t generation() const {
      return static_cast<std::uint32_t>(static_cast<std::uint64_t>(word) >> 32U);
    }
    [[nodiscard]] bool live() const { return (generation() & 1U) != 0; }
    void advance(std::uint32_t index) { word = make_id(index, generation() + 1); }
    T& value() { return *std::launder(reinterpret_cast<T*>(storage.data())); }
  };
  struct alignas(cache_line) Page : std::array<Slot, page_slots> {};

  static Id make_id(std::uint32_t index, std::uint32_t generation) {
    return Id{std::uint64_t{generation} << 32U | index};
  }

  [[nodiscard]] Slot& slot_at(std::uint32_t index) const {
    return (*pages_[index / page_slots])[index % page_slots];
  }

  [[gnu::noinline]] void grow() {
    pages_.push_back(std::make_unique<Page>());
    capacity_ += page_slots;
    for (Slot& slot : *pages_.back()) slot.word = make_id(none, first_generation_);
  }

  std::vector<std::unique_ptr<Page>> pages_;
  std::uint32_t capacity_ = 0;
  std::uint32_t free_ = none;
  std::uint32_t fresh_ = 0;  // no slot from here on is live or on the free list
  std::uint32_t size_ = 0;
  std::uint32_t first_generation_;
};

}  // namespace sluice
