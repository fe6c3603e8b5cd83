#include "matching/unexpected.hpp"

namespace sluice::matching {
namespace {

// MPI uses about four. This bounds the marks on one message, for a program that keeps inventing masks.
constexpr std::size_t max_indices = 16;

}  // namespace

void UnexpectedQueue::erase(Entry& entry) {
  if (entry.mark.entry != nullptr) {
    for (Index& index : indices_) {
      if (index.last == &entry) index.last = arrivals_.before(entry);
    }
    unmark(entry);
  }
  entry.unlink();
}

UnexpectedQueue::Entry* UnexpectedQueue::find(const Wanted& wanted) {
  const std::size_t number = index_for(wanted.shape());
  Index& index = indices_[number];
  const MatchKey key = wanted.key(number);
  Entry* entry = arrivals_.front();
  if (index.last != nullptr) {
    if (const KeyedEntry* found = queues_.find(key)) return static_cast<const Mark*>(found)->entry;
    entry = arrivals_.after(*index.last);
  }
  for (; entry != nullptr; entry = arrivals_.after(*entry)) {
    const MatchKey its_key =
        index.shape.key(number, entry->source, entry->envelope.lane, entry->envelope.tag);
    if (its_key == key) break;
    Mark& mark = new_mark(*entry);
    mark.entry = index.last = entry;
    queues_.push(mark, its_key);
  }
  return entry;
}

std::size_t UnexpectedQueue::index_for(const Shape& shape) {
  std::size_t vacant = indices_.size();
  for (std::size_t number = 0; number < indices_.size(); ++number) {
    if (indices_[number].shape == shape) return number;
    if (indices_[number].last == nullptr) vacant = number;
  }
  if (vacant == max_indices) {
    for_each([&](Entry& entry) { unmark(entry); });
    indices_.clear();
    vacant = 0;
  }
  if (vacant == indices_.size()) indices_.emplace_back();
  indices_[vacant].shape = shape;
  return vacant;
}

UnexpectedQueue::Mark& UnexpectedQueue::new_mark(Entry& entry) {
  if (entry.mark.entry == nullptr) return entry.mark;
  const auto [id, mark] = extra_marks_.emplace();
  mark.sibling = std::exchange(entry.extra_marks, &mark);
  mark.index = index_of(id);
  return mark;
}

void UnexpectedQueue::unmark(Entry& entry) {
  if (std::exchange(entry.mark.entry, nullptr) != nullptr) queues_.erase(entry.mark);
  while (entry.extra_marks != nullptr) {
    ExtraMark& mark = *std::exchange(entry.extra_marks, entry.extra_marks->sibling);
    queues_.erase(mark);
    extra_marks_.erase_at(mark.index);
  }
}

}  // namespace sluice::matching
